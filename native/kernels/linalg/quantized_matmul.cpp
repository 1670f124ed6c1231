// MatMulInteger and QLinearMatMul.
#include "core/strided.h"
#include "kernels/linalg/integer_gemm.h"
#include "kernels/linalg/operands.h"

namespace onnx_light {
namespace {

constexpr TypeSet kBytes = DType::Int8 | DType::UInt8;

enum class Side { A, B };

// A scale or a zero point, repeated so that each row of A, or each column of B, has its own.
Tensor per_line(const NodeScope& scope, const Tensor* parameter, Shape operand, Side side,
                DType type) {
  if (operand.size() == 1) operand.insert(side == Side::A ? 0 : 1, 1);
  operand[operand.size() - (side == Side::A ? 1 : 2)] = 1;
  if (!parameter) return Tensor::zeros(type, operand);
  Tensor values = scope.cast(*parameter, type);
  if (values.size() == 1) values = values.reshaped({});
  if (values.rank() == 1 && side == Side::A) values = values.reshaped({values.size(), 1});
  return broadcast_to(scope, values, operand);
}

QuantizedMatrix quantized(const Tensor& values, const Tensor& zero_points, int64_t rows,
                          int64_t columns) {
  OL_CHECK(kBytes.contains(values.dtype()), "expected INT8 or UINT8, not ", values.dtype());
  return {values.raw<uint8_t>(),      rows, columns, columns, values.dtype() == DType::Int8,
          zero_points.data<int16_t>()};
}

QuantizedMatrix item_of_b(QuantizedMatrix b, int64_t index) {
  b.data += index * b.rows * b.columns, b.zero_points += index * b.columns;
  return b;
}

// The exact sums of (A - its zero points) times (B - its zero points).
class IntegerProduct {
 public:
  using Finished = FunctionRef<void(const Product<Int16Pair>&, const Block&)>;
  struct Inputs {
    int a, a_zero_point, b, b_zero_point;
  };

  IntegerProduct(Setup& setup, Inputs inputs) : inputs_(inputs) {
    const Tensor *b = setup.constant(inputs.b), *zero_point = setup.constant(inputs.b_zero_point);
    if (!b || b->rank() < 2 || b->size() == 0 || !kBytes.contains(b->dtype()) ||
        !kBytes.contains(setup.key_type()) ||
        (!zero_point && setup.has_input(inputs.b_zero_point))) {
      return;
    }
    const Tensor zeros = per_line(setup, zero_point, b->shape(), Side::B, DType::Int16);
    const int64_t k = b->dim(-2), n = b->dim(-1), count = b->size() / (k * n);
    const int64_t size = packed_b_size<Int16Pair>(setup.isa(), pairs_in(k), n);
    b_shape_ = b->shape();
    packed_b_ = Tensor(DType::Int32, {count, size});
    for (int64_t i = 0; i < count; ++i) {
      OL_SIMD(setup.isa(), widen_b)(item_of_b(quantized(*b, zeros, k, n), i),
                                    {i,
                                     {0, pairs_in(k), 0, n},
                                     panel_width<Int16Pair>(setup.isa()),
                                     packed_b_.data<Int16Pair>() + i * size});
    }
    setup.drop_constant(inputs.b);
  }

  bool is_packed() const { return packed_b_.defined(); }
  const Shape& b_shape(const Context& ctx) const {
    return is_packed() ? b_shape_ : ctx.input(inputs_.b).shape();
  }

  MatMulShapes shapes(const Context& ctx) const {
    MatMulShapes shapes(ctx.input(inputs_.a).shape(), b_shape(ctx));
    shapes.merge_rows();
    return shapes;
  }

  void run(Context& ctx, const MatMulShapes& s, int32_t* sums, const Finished* on_finished) const {
    const Tensor a = widened_a(ctx, s.k);
    const int64_t pairs = pairs_in(s.k);
    Tensor zeros;
    QuantizedMatrix b{};
    if (!is_packed()) {
      zeros = per_line(ctx, ctx.optional_input(inputs_.b_zero_point), b_shape(ctx), Side::B,
                       DType::Int16);
      b = quantized(ctx.input(inputs_.b), zeros, s.k, s.n);
    }
    const auto widen = [&](const PanelRequest<Int16Pair>& request) {
      OL_SIMD(ctx.isa(), widen_b)(item_of_b(b, s.b_index(request.item)), request);
    };
    const FunctionRef<void(const PanelRequest<Int16Pair>&)> supply_b(widen);
    const auto locate = [&](Product<Int16Pair>& p) {
      p.a = {a.data<Int16Pair>() + s.a_index(p.item) * s.m * pairs, pairs};
      p.c = sums + p.item * s.m * s.n;
      if (is_packed()) {
        p.b = packed_matrix(packed_b_.data<Int16Pair>() + s.b_index(p.item) * packed_b_.dim(1),
                            pairs);
      } else {
        p.supply_b = &supply_b;
      }
    };
    gemm_batch<Int16Pair>(
        ctx, s.count, {.m = s.m, .n = s.n, .k = pairs, .c_stride = s.n, .on_finished = on_finished},
        locate, GemmTuning::of(ctx));
  }

 private:
  Tensor widened_a(Context& ctx, int64_t k) const {
    const Tensor& values = ctx.input(inputs_.a);
    const Tensor zeros = per_line(ctx, ctx.optional_input(inputs_.a_zero_point), values.shape(),
                                  Side::A, DType::Int16);
    const QuantizedMatrix a = quantized(values, zeros, zeros.size(), k);
    Tensor widened(DType::Int32, {a.rows, pairs_in(k)});
    ctx.parallel_for(a.rows, k / 4, [&](int64_t first, int64_t last) {
      OL_SIMD(ctx.isa(), widen_a)(a, first, last, widened.data<Int16Pair>());
    });
    return widened;
  }

  Inputs inputs_;
  Shape b_shape_;
  Tensor packed_b_;
};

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
    const bool has_integers = kBytes.contains(a.dtype()) &&
                              (product_.is_packed() || kBytes.contains(ctx.input(kB).dtype()));
    Tensor sums(has_integers ? DType::Int32 : DType::Float, s.result);
    Tensor& y = ctx.output(0, y_zero.dtype(), s.result);
    const auto scaling = [&](int64_t item, int64_t row, int64_t column) {
      return Requantization{a_scales.raw<float>()[s.a_index(item) * s.m + row],
                            b_scales.raw<float>() + s.b_index(item) * s.n + column, divisor,
                            static_cast<int32_t>(zero_point), y.dtype() == DType::Int8};
    };
    if (has_integers && kBytes.contains(y.dtype())) {
      const auto finish = [&](const Product<Int16Pair>& p, const Block& block) {
        for (int64_t i = block.row; i < block.row + block.rows; ++i) {
          const int64_t at = (p.item * s.m + i) * s.n + block.column;
          OL_SIMD(ctx.isa(), requantize)(scaling(p.item, i, block.column), sums.raw<int32_t>() + at,
                                         block.columns, y.raw<uint8_t>() + at);
        }
      };
      const IntegerProduct::Finished on_finished(finish);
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
            kBytes.contains(y.dtype())
                ? std::min(lowest + 255, std::max(lowest, __builtin_nearbyint(*value) + zero_point))
                : *value + zero_point;
      }
    }
    convert(DType::Double, sums.raw(), y.dtype(), y.raw(), y.size(), ctx.isa());
  }

  IntegerProduct product_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("MatMulInteger", 10)).types(kBytes).create<MatMulInteger>());
OL_REGISTER(with_gemm_tuning(KernelDef("QLinearMatMul", 10))
                .types(kBytes | kFloat8s)
                .create<QLinearMatMul>());

}  // namespace
}  // namespace onnx_light
