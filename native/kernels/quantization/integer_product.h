// (A - its zero points) times (B - its zero points) by the rules of MatMul, where B is an input of
// the node.
#pragma once

#include "kernels/linalg/operands.h"
#include "kernels/quantization/byte_product.h"

namespace onnx_light {

enum class Side { A, B };

// A scale or a zero point, repeated so that each row of A, or each column of B, has its own.
Tensor per_line(const NodeScope& scope, const Tensor* parameter, Shape operand, Side side,
                DType type);

// Zero points and scales may be null.
struct IntegerOperands {
  const Tensor &a, *a_zero_point;
  const Tensor *a_scale = nullptr, *b_scale = nullptr;
};

class IntegerProduct {
 public:
  // A constant B is packed once. With `transposed`, it is a matrix of n by k.
  IntegerProduct(Setup& setup, int b, int b_zero_point, bool transposed = false);

  bool is_packed() const { return packed_.defined(); }
  Shape b_shape(const Context& ctx) const;  // As if it were not transposed.
  MatMulShapes shapes(const Context& ctx, const Tensor& a) const;
  // `how` needs its type, and may have a divisor, biases, an activation, an addend and a rounding.
  Tensor run(const Context& ctx, const IntegerOperands& operands, ByteResult how) const;

 private:
  ByteWeights pack(const NodeScope& scope, const Tensor& b, const Tensor* zero_point) const;
  Tensor column_zeros(const NodeScope& scope, const Tensor& b, const Tensor* zero_point) const;
  Shape untransposed(const Shape& shape) const;

  int b_, b_zero_point_;
  bool transposed_, dot_products_;
  ByteWeights packed_;
  Shape shape_;
};

}  // namespace onnx_light
