// MatMulInteger, QLinearMatMul and com.microsoft.QGemm.
#include "core/strided.h"
#include "kernels/quantization/codes.h"
#include "kernels/quantization/integer_product.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

class MatMulInteger : public Kernel {
 public:
  explicit MatMulInteger(Setup& setup) : product_(setup, 1, 3) {}

  void run(Context& ctx) const override {
    ctx.set_output(0, product_.run(ctx, {ctx.input(0), ctx.optional_input(2)}, {DType::Int32}));
  }

 private:
  IntegerProduct product_;
};

class QLinearMatMul : public Kernel {
  enum Input { kA, kAScale, kAZero, kB, kBScale, kBZero, kYScale, kYZero };

 public:
  explicit QLinearMatMul(Setup& setup) : product_(setup, kB, kBZero) {}

  void run(Context& ctx) const override {
    const IntegerOperands in{ctx.input(kA), &ctx.input(kAZero), &ctx.input(kAScale),
                             &ctx.input(kBScale)};
    const DType type = ctx.input(kYZero).dtype();
    const bool has_integers =
        product_.is_packed() ||
        (kQuantizedBytes.contains(in.a.dtype()) && kQuantizedBytes.contains(ctx.input(kB).dtype()));
    if (!has_integers) return finish_slowly(ctx, multiply_floats(ctx));
    if (!kQuantizedBytes.contains(type)) {
      return finish_slowly(ctx, product_.run(ctx, in, {DType::Int32}));
    }
    const Quantization y = Quantization::of(ctx, kYScale, type);
    ctx.set_output(
        0, product_.run(ctx, in,
                        {.type = type, .divisor = y.scale, .rounding = y.rounding(ctx.node())}));
  }

 private:
  // The 8-bit floats have no fast path.
  static Tensor centred(Context& ctx, int values, int zero_point, Side side) {
    Tensor x = ctx.cast(ctx.input(values), DType::Float);
    if (x.rank() == 1) x = x.reshaped(side == Side::A ? Shape{1, x.size()} : Shape{x.size(), 1});
    const Tensor zeros = broadcast_to(
        ctx, per_line(ctx, &ctx.input(zero_point), x.shape(), side, DType::Float), x.shape());
    Tensor result(DType::Float, x.shape());
    for (int64_t i = 0; i < x.size(); ++i)
      result.raw<float>()[i] = x.raw<float>()[i] - zeros.raw<float>()[i];
    return result;
  }

  Tensor multiply_floats(Context& ctx) const {
    const MatMulShapes s = product_.shapes(ctx, ctx.input(kA));
    const Tensor a = centred(ctx, kA, kAZero, Side::A), b = centred(ctx, kB, kBZero, Side::B);
    Tensor sums(DType::Float, s.result);
    const auto locate = [&](Product<float>& p) {
      p.a = {a.data<float>() + s.a_index(p.item) * s.m * s.k, s.k};
      p.b = {b.data<float>() + s.b_index(p.item) * s.k * s.n, s.n};
      p.c = sums.data<float>() + p.item * s.m * s.n;
    };
    gemm_batch<float>(ctx, s.count, {.m = s.m, .n = s.n, .k = s.k, .c_stride = s.n}, locate,
                      GemmTuning::of(ctx));
    return sums;
  }

  void finish_slowly(Context& ctx, const Tensor& sums) const {
    const Tensor& a = ctx.input(kA);
    const MatMulShapes s = product_.shapes(ctx, a);
    const Tensor a_scales = per_line(ctx, &ctx.input(kAScale), a.shape(), Side::A, DType::Float);
    const Tensor b_scales =
        per_line(ctx, &ctx.input(kBScale), product_.b_shape(ctx), Side::B, DType::Float);
    const DType type = ctx.input(kYZero).dtype();
    const float divisor = ctx.input(kYScale).to_double();
    const double zero_point = ctx.input(kYZero).to_double();
    const double lowest = type == DType::Int8 ? -128 : 0;
    Tensor values = ctx.cast(sums, DType::Double);
    double* value = values.data<double>();
    for (int64_t row = 0; row < s.count * s.m && s.n > 0; ++row) {
      const float row_scale = a_scales.raw<float>()[s.a_index(row / s.m) * s.m + row % s.m];
      const float* column_scales = b_scales.raw<float>() + s.b_index(row / s.m) * s.n;
      for (int64_t j = 0; j < s.n; ++j, ++value) {
        *value *= row_scale * column_scales[j] / divisor;
        *value =
            kQuantizedBytes.contains(type)
                ? std::min(lowest + 255, std::max(lowest, __builtin_nearbyint(*value) + zero_point))
                : *value + zero_point;
      }
    }
    ctx.set_output(0, ctx.cast(values, type));
  }

  IntegerProduct product_;
};

class QGemm : public Kernel {
  enum Input { kA, kAScale, kAZero, kB, kBScale, kBZero, kC, kYScale, kYZero };

 public:
  explicit QGemm(Setup& setup) : product_(setup, kB, kBZero, setup.node().get_int("transB", 0)) {}

  void run(Context& ctx) const override {
    Tensor a = ctx.input(kA);
    const Shape b = product_.b_shape(ctx);
    OL_CHECK(a.rank() == 2 && b.size() == 2, "A and B must be matrices, not ", a.shape(), " and ",
             b);
    if (ctx.node().get_int("transA", 0)) a = transpose(ctx, a, {1, 0});
    const Quantization of_a = Quantization::of(ctx, kAScale, a.dtype());
    ByteResult how{.type = DType::Float,
                   .row_scale = ctx.node().get_float("alpha", 1) * of_a.scale};
    if (ctx.has_input(kYScale)) {
      how.type = ctx.has_input(kYZero) ? ctx.input(kYZero).dtype() : a.dtype();
      const Quantization y = Quantization::of(ctx, kYScale, how.type);
      how.divisor = y.scale, how.rounding = y.rounding(ctx.node());
    }
    Tensor bias;
    const Tensor* c = ctx.optional_input(kC);
    if (c && ctx.node().domain == kInternalDomain) {  // There it is a list of floats.
      OL_CHECK(c->shape() == Shape{b[1]}, "the bias must have ", b[1], " values");
      how.real_bias = c->data<float>();
    } else if (c) {
      const int64_t m = a.dim(0);
      broadcast_strides(c->shape(), {m, b[1]});  // Raises unless it fits.
      const bool has_rows = c->rank() == 2 && c->dim(0) != 1;
      bias = broadcast_to(ctx, *c, {has_rows ? m : 1, b[1]});
      (has_rows ? how.sum_addend : how.bias) = bias.data<int32_t>();
    }
    ctx.set_output(
        0, product_.run(ctx, {a, ctx.optional_input(kAZero), nullptr, &ctx.input(kBScale)}, how));
  }

 private:
  IntegerProduct product_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("MatMulInteger", 10))
                .types(kQuantizedBytes)
                .create<MatMulInteger>());
OL_REGISTER(with_gemm_tuning(KernelDef("QLinearMatMul", 10))
                .types(kQuantizedBytes | kFloat8s)
                .create<QLinearMatMul>());
OL_REGISTER(with_gemm_tuning(KernelDef("QGemm", 1))
                .domain("com.microsoft")
                .types(kQuantizedBytes)
                .create<QGemm>());
OL_REGISTER(with_gemm_tuning(KernelDef("QGemm", 1))
                .domain(kInternalDomain)
                .tuned_as("QGemm", "com.microsoft")
                .types(kQuantizedBytes)
                .create<QGemm>());

}  // namespace
}  // namespace onnx_light
