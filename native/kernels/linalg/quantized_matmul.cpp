// MatMulInteger and QLinearMatMul.
#include "core/strided.h"
#include "kernels/linalg/integer_gemm.h"
#include "kernels/linalg/integer_product.h"

namespace onnx_light {
namespace {

class MatMulInteger : public Kernel {
 public:
  explicit MatMulInteger(Setup& setup) : product_(setup, {0, 2, 1, 3}) {}

  void run(Context& ctx) const override {
    const MatMulShapes s = product_.shapes(ctx);
    product_.run(ctx, s, ctx.output(0, DType::Int32, s.result).data<int32_t>(), nullptr);
  }

 private:
  IntegerProduct product_;
};

class QLinearMatMul : public Kernel {
  enum Input { kA, kAScale, kAZero, kB, kBScale, kBZero, kYScale, kYZero };

 public:
  explicit QLinearMatMul(Setup& setup) : product_(setup, {kA, kAZero, kB, kBZero}) {}

  void run(Context& ctx) const override {
    const MatMulShapes s = product_.shapes(ctx);
    const Tensor &a = ctx.input(kA), &y_zero = ctx.input(kYZero);
    const Tensor a_scales = per_line(ctx, &ctx.input(kAScale), a.shape(), Side::A, DType::Float);
    const Tensor b_scales =
        per_line(ctx, &ctx.input(kBScale), product_.b_shape(ctx), Side::B, DType::Float);
    const float divisor = ctx.input(kYScale).to_double(), zero_point = y_zero.to_double();
    const bool has_integers = product_.has_integers(ctx);
    Tensor sums(has_integers ? DType::Int32 : DType::Float, s.result);
    Tensor& y = ctx.output(0, y_zero.dtype(), s.result);
    const auto scaling = [&](int64_t item, int64_t row, int64_t column) {
      return Requantization{a_scales.raw<float>()[s.a_index(item) * s.m + row],
                            b_scales.raw<float>() + s.b_index(item) * s.n + column, divisor,
                            static_cast<int32_t>(zero_point), y.dtype() == DType::Int8};
    };
    if (has_integers && kQuantizedBytes.contains(y.dtype())) {
      const auto finish = [&](int64_t item, const Block& block) {
        for (int64_t i = block.row; i < block.row + block.rows; ++i) {
          const int64_t at = (item * s.m + i) * s.n + block.column;
          OL_SIMD(ctx.isa(), requantize)(scaling(item, i, block.column), sums.raw<int32_t>() + at,
                                         block.columns, y.raw<uint8_t>() + at);
        }
      };
      const SumsFinished on_finished(finish);
      return product_.run(ctx, s, sums.data<int32_t>(), &on_finished);
    }
    has_integers ? product_.run(ctx, s, sums.data<int32_t>(), nullptr)
                 : multiply_floats(ctx, s, sums);
    quantize_slowly(ctx, s, ctx.cast(sums, DType::Double), zero_point, scaling, y);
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

  static void multiply_floats(Context& ctx, const MatMulShapes& s, Tensor& sums) {
    const Tensor a = centred(ctx, kA, kAZero, Side::A), b = centred(ctx, kB, kBZero, Side::B);
    const auto locate = [&](Product<float>& p) {
      p.a = {a.data<float>() + s.a_index(p.item) * s.m * s.k, s.k};
      p.b = {b.data<float>() + s.b_index(p.item) * s.k * s.n, s.n};
      p.c = sums.data<float>() + p.item * s.m * s.n;
    };
    gemm_batch<float>(ctx, s.count, {.m = s.m, .n = s.n, .k = s.k, .c_stride = s.n}, locate,
                      GemmTuning::of(ctx));
  }

  static void quantize_slowly(Context& ctx, const MatMulShapes& s, Tensor sums, double zero_point,
                              FunctionRef<Requantization(int64_t, int64_t, int64_t)> scaling,
                              Tensor& y) {
    const double lowest = y.dtype() == DType::Int8 ? -128 : 0;
    double* value = sums.data<double>();
    for (int64_t row = 0; row < s.count * s.m && s.n > 0; ++row) {
      const Requantization how = scaling(row / s.m, row % s.m, 0);
      for (int64_t j = 0; j < s.n; ++j, ++value) {
        *value *= how.row_scale * how.column_scales[j] / how.divisor;
        *value =
            kQuantizedBytes.contains(y.dtype())
                ? std::min(lowest + 255, std::max(lowest, __builtin_nearbyint(*value) + zero_point))
                : *value + zero_point;
      }
    }
    convert(DType::Double, sums.raw(), y.dtype(), y.raw(), y.size(), ctx.isa());
  }

  IntegerProduct product_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("MatMulInteger", 10))
                .types(kQuantizedBytes)
                .create<MatMulInteger>());
OL_REGISTER(with_gemm_tuning(KernelDef("QLinearMatMul", 10))
                .types(kQuantizedBytes | kFloat8s)
                .create<QLinearMatMul>());

}  // namespace
}  // namespace onnx_light
