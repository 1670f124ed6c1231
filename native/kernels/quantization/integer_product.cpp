#include "kernels/quantization/integer_product.h"

#include "core/strided.h"
#include "kernels/quantization/dot_products.h"

namespace onnx_light {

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

ByteWeights IntegerProduct::pack(const NodeScope& scope, const Tensor& b,
                                 const Tensor* zero_point) const {
  OL_CHECK(!zero_point || zero_point->dtype() == b.dtype(), "the zero point of B must be ",
           b.dtype(), ", not ", zero_point->dtype());
  const Shape shape = untransposed(b.shape());
  const Tensor zeros = per_line(scope, zero_point, shape, Side::B, DType::Int32);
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
  const ByteWeights fresh =
      is_packed() ? ByteWeights() : pack(ctx, ctx.input(b_), ctx.optional_input(b_zero_point_));
  const int32_t zero_point = zero && zero->size() == 1 ? zero->to_int() : 0;
  const auto locate = [&](int64_t item) {
    const int64_t row = s.a_index(item) * s.m;
    return ByteItem{row * s.k, s.b_index(item), row, item * s.m * s.n};
  };
  multiply_bytes(ctx, {a, multiples(s.m, s.k), multiples(1, 0), zero_point},
                 is_packed() ? packed_ : fresh, how, s.count, locate, row_zeros.raw<int32_t>());
  return y;
}

}  // namespace onnx_light
