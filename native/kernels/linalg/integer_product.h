// The exact sums of (A - its zero points) times (B - its zero points), for 8-bit inputs of a node.
#pragma once

#include "kernels/linalg/byte_product.h"

namespace onnx_light {

inline constexpr TypeSet kQuantizedBytes = DType::Int8 | DType::UInt8;

enum class Side { A, B };

// A scale or a zero point, repeated so that each row of A, or each column of B, has its own.
Tensor per_line(const NodeScope& scope, const Tensor* parameter, Shape operand, Side side,
                DType type);

class IntegerProduct {
 public:
  struct Inputs {
    int a, a_zero_point, b, b_zero_point;
  };

  IntegerProduct(Setup& setup, Inputs inputs);

  // Otherwise one of them is an 8-bit float, and `run` raises.
  bool has_integers(const Context& ctx) const;
  const Shape& b_shape(const Context& ctx) const;
  MatMulShapes shapes(const Context& ctx) const;
  void run(Context& ctx, const MatMulShapes& s, int32_t* sums,
           const SumsFinished* on_finished) const;

 private:
  void pack_pairs(const NodeScope& scope, const Tensor& b, const Tensor& zeros);
  Tensor b_zero_points(const Context& ctx) const;
  Tensor widened_a(Context& ctx, int64_t k) const;
  void multiply_rows(Context& ctx, const MatMulShapes& s, int32_t* sums,
                     const SumsFinished* on_finished) const;
  void multiply_pairs(Context& ctx, const MatMulShapes& s, int32_t* sums,
                      const SumsFinished* on_finished) const;

  Inputs inputs_;
  // A constant B is packed in one of two forms. The input is kept too if few rows may come.
  ByteWeights bytes_;
  Tensor pairs_;
  bool keeps_b_ = true;
  Shape b_shape_;
};

}  // namespace onnx_light
