// UINT8 times INT8 without widening, which is a fifth faster on x86. Its instruction saturates, so
// it is taken only for values that provably cannot reach that: weights of seven bits, as quantisers
// make for these CPUs, or activations of seven bits.
#pragma once

#include "kernels/linalg/operands.h"

namespace onnx_light {

// Told of each finished block of the sums, and which item of the batch it belongs to.
using SumsFinished = FunctionRef<void(int64_t item, const Block& block)>;

// One matrix B, whose zero points are all zero.
class ByteWeights {
 public:
  ByteWeights() = default;
  // `zeros` are the zero points as INT16. The result is not defined() unless B qualifies, for an
  // A whose values do not exceed `largest_a`.
  ByteWeights(const NodeScope& scope, const Tensor& b, const Tensor& zeros, int largest_a);

  bool defined() const { return packed_.defined(); }
  void multiply(const NodeScope& scope, const MatMulShapes& shapes, const Tensor& a,
                int32_t a_zero_point, int32_t* sums, const SumsFinished* on_finished) const;

 private:
  Tensor packed_, column_sums_;
};

// Of UINT8 values: 127 if none is above that, and otherwise 255.
int upper_bound_of(const NodeScope& scope, const Tensor& bytes);

}  // namespace onnx_light
