// The right operand of products of bytes: a stack of matrices, packed for the loops.
#pragma once

#include "core/kernel.h"
#include "kernels/quantization/byte_loops.h"

namespace onnx_light {

inline constexpr TypeSet kQuantizedBytes = DType::Int8 | DType::UInt8;

// What makes a byte of this type unsigned. Raises unless it is INT8 or UINT8.
uint8_t unsigned_flip(DType type);

// `zeros` are INT32, one for each column of each matrix. `dot_products` is has_dot_products().
class ByteWeights {
 public:
  ByteWeights() = default;
  // `b` is matrices by k by n.
  static ByteWeights from_rows(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                               bool dot_products);
  // `b` is matrices by n by runs by the length of a run. Each run may lie anywhere in a row of A.
  static ByteWeights from_columns(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                                  bool dot_products, bool may_spill = true);
  // `b` is channels by taps. It makes one matrix, with a run for each tap.
  static ByteWeights depthwise(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                               bool dot_products);

  bool defined() const { return words_.defined(); }
  int64_t columns() const { return n_; }
  int64_t run_length() const { return run_length_; }
  bool has_zero_points() const { return zeros_.defined(); }
  ByteMethod method(int64_t rows) const;
  PackedBytes matrix(int64_t index) const;

 private:
  ByteWeights(Isa isa, int64_t count, int64_t n, int64_t quads, int64_t run_length);
  // Once the words are packed.
  void survey(const NodeScope& scope, DType type, const Tensor& zeros, int64_t k, bool dot_products,
              bool may_spill);
  void spill(const NodeScope& scope);

  int64_t n_ = 0, quads_ = 0, run_length_ = 0, width_ = 0, panels_ = 0;  // Of one matrix.
  ByteMethod method_ = ByteMethod::Pairs;
  Tensor words_, sums_, zeros_;
  Tensor spill_starts_, spilt_quads_, spilt_words_;
};

}  // namespace onnx_light
