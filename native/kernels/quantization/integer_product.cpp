#include "kernels/quantization/integer_product.h"

#include <algorithm>

#include "core/strided.h"
#include "kernels/quantization/dot_products.h"

namespace onnx_light {
namespace {

// Below this many rows, packing B costs more than reading its bytes once for each.
constexpr int64_t kFewestRowsToPack = 4;

// `b_zeros` are INT32, by column; `a_zero` gives a row's, as its flipped bytes have it.
void multiply_few_rows(const NodeScope& scope, const MatMulShapes& s, const Tensor& a,
                       FunctionRef<int32_t(int64_t)> a_zero, const Tensor& b, const Tensor& b_zeros,
                       const ByteResult& how) {
  const int64_t width = OL_SIMD(scope.isa(), byte_panel_width)(), panels = ceil_div(s.n, width);
  const uint8_t a_flip = unsigned_flip(a.dtype()), b_flip = unsigned_flip(b.dtype());
  const int64_t padded = round_up(s.k, 8), work = (s.k + 1) * width / 4;
  scope.parallel_for(s.count * s.m * panels, work, [&](int64_t begin, int64_t end) {
    Scratch<int16_t> centred(padded);
    Scratch<int32_t> sums(panels * width);
    for (int64_t row = begin / panels; row * panels < end; ++row) {
      const int64_t first = std::max<int64_t>(0, begin - row * panels) * width;
      const int64_t columns = std::min(s.n, (end - row * panels) * width) - first;
      const int64_t of_a = s.a_index(row / s.m) * s.m + row % s.m, of_b = s.b_index(row / s.m);
      const uint8_t* codes = a.raw<uint8_t>() + of_a * s.k;
      const int32_t zero = a_zero(of_a), *zeros = b_zeros.raw<int32_t>() + of_b * s.n + first;
      int32_t total = 0;
      for (int64_t i = 0; i < padded; ++i) {
        total += centred[i] = i < s.k ? (codes[i] ^ a_flip) - zero : 0;
      }
      OL_SIMD(scope.isa(), multiply_unpacked)(centred.data(),
                                              b.raw<uint8_t>() + of_b * s.k * s.n + first, s.k, s.n,
                                              columns, b_flip, sums.data());
      for (int64_t j = 0; j < columns; ++j) sums[j] -= total * (zeros[j] + b_flip);
      ByteResult own = how;
      own.row_scales = nullptr;
      if (how.row_scales) own.row_scale = how.row_scales[of_a];
      if (how.column_scales) own.column_scales += of_b * s.n;
      for (int64_t j = 0; j < columns; j += width) {
        OL_SIMD(scope.isa(), finish_sums)(own, {row, 1, first + j, std::min(width, columns - j)},
                                          &sums[j]);
      }
    }
  });
}

}  // namespace

Tensor per_line(const NodeScope& scope, const Tensor* parameter, Shape operand, Side side,
                DType type) {
  OL_CHECK(!operand.empty(), "a scalar is no matrix");
  if (operand.size() == 1) operand.insert(side == Side::A ? 0 : 1, 1);
  operand[operand.size() - (side == Side::A ? 1 : 2)] = 1;
  if (!parameter) return Tensor::zeros(type, operand);
  Tensor values = scope.cast(*parameter, type);
  if (values.size() == 1) values = values.reshaped({});
  if (values.rank() == 1 && side == Side::A) values = values.reshaped({values.size(), 1});
  return broadcast_to(scope, values, operand);
}

IntegerProduct::IntegerProduct(Setup& setup, int b, int b_zero_point, bool transposed)
    : b_(b),
      b_zero_point_(b_zero_point),
      transposed_(transposed),
      dot_products_(has_dot_products(setup.isa())) {
  const Tensor *values = setup.constant(b), *zero_point = setup.constant(b_zero_point);
  if (!values || !kQuantizedBytes.contains(values->dtype()) ||
      kFloat8s.contains(setup.key_type()) || (!zero_point && setup.has_input(b_zero_point))) {
    return;
  }
  shape_ = untransposed(values->shape());
  packed_ = pack(setup, *values, zero_point);
  setup.drop_constant(b);
}

Shape IntegerProduct::untransposed(const Shape& shape) const {
  if (!transposed_) return shape;
  OL_CHECK(shape.size() == 2, "B must be a matrix, not ", shape);
  return {shape[1], shape[0]};
}

Tensor IntegerProduct::column_zeros(const NodeScope& scope, const Tensor& b,
                                    const Tensor* zero_point) const {
  OL_CHECK(!zero_point || zero_point->dtype() == b.dtype(), "the zero point of B must be ",
           b.dtype(), ", not ", zero_point->dtype());
  return per_line(scope, zero_point, untransposed(b.shape()), Side::B, DType::Int32);
}

ByteWeights IntegerProduct::pack(const NodeScope& scope, const Tensor& b,
                                 const Tensor* zero_point) const {
  const Shape shape = untransposed(b.shape());
  const Tensor zeros = column_zeros(scope, b, zero_point);
  if (transposed_) {
    return ByteWeights::from_columns(scope, b.reshaped({1, shape[1], 1, shape[0]}), zeros,
                                     dot_products_);
  }
  const Shape stack = b.rank() == 1 ? Shape{1, b.size(), 1}
                                    : Shape{shape.product(0, b.rank() - 2), b.dim(-2), b.dim(-1)};
  return ByteWeights::from_rows(scope, b.reshaped(stack), zeros, dot_products_);
}

Shape IntegerProduct::b_shape(const Context& ctx) const {
  return is_packed() ? shape_ : untransposed(ctx.input(b_).shape());
}

MatMulShapes IntegerProduct::shapes(const Context& ctx, const Tensor& a) const {
  MatMulShapes shapes(a.shape(), b_shape(ctx));
  shapes.merge_rows();
  return shapes;
}

Tensor IntegerProduct::run(const Context& ctx, const IntegerOperands& in, ByteResult how) const {
  const Tensor &a = in.a, *zero = in.a_zero_point;
  const MatMulShapes s = shapes(ctx, a);
  const uint8_t flip = unsigned_flip(a.dtype());
  OL_CHECK(!zero || zero->dtype() == a.dtype(), "the zero point of A must be ", a.dtype(), ", not ",
           zero->dtype());
  Tensor y(how.type, s.result), row_zeros, row_scales, column_scales;
  how.data = y.raw(), how.stride = s.n;
  if (zero && zero->size() != 1) {
    row_zeros = per_line(ctx, zero, a.shape(), Side::A, DType::Int32).clone();
    for (int64_t i = 0; i < row_zeros.size(); ++i) row_zeros.raw<int32_t>()[i] += flip;
  }
  if (in.a_scale && in.a_scale->size() != 1) {
    row_scales = per_line(ctx, in.a_scale, a.shape(), Side::A, DType::Float);
    how.row_scales = row_scales.raw<float>();
  } else if (in.a_scale) {
    how.row_scale *= in.a_scale->to_double();
  }
  if (in.b_scale) {
    column_scales = per_line(ctx, in.b_scale, b_shape(ctx), Side::B, DType::Float);
    how.column_scales = column_scales.raw<float>();
  }
  if (y.size() == 0) return y;
  const int32_t zero_point = zero && zero->size() == 1 ? zero->to_int() : 0;
  if (!is_packed() && !transposed_ && s.m < kFewestRowsToPack && !how.bias && !how.sum_addend) {
    const Tensor& b = ctx.input(b_);
    const auto a_zero = [&](int64_t row) {
      return row_zeros.defined() ? row_zeros.raw<int32_t>()[row] : zero_point + flip;
    };
    multiply_few_rows(ctx, s, a, a_zero, b, column_zeros(ctx, b, ctx.optional_input(b_zero_point_)),
                      how);
    return y;
  }
  const ByteWeights fresh =
      is_packed() ? ByteWeights() : pack(ctx, ctx.input(b_), ctx.optional_input(b_zero_point_));
  const auto locate = [&](int64_t item) {
    const int64_t row = s.a_index(item) * s.m;
    return ByteItem{row * s.k, s.b_index(item), row, item * s.m * s.n};
  };
  multiply_bytes(ctx, {a, multiples(s.m, s.k), multiples(1, 0), zero_point},
                 is_packed() ? packed_ : fresh, how, s.count, locate, row_zeros.raw<int32_t>());
  return y;
}

}  // namespace onnx_light
