// The weights of MatMulNBits: as the model has them, and laid out for the loops.
#pragma once

#include "core/kernel.h"
#include "kernels/quantization/block_loops.h"

namespace onnx_light {

// From the node's attributes, which it checks.
struct BlockFormat {
  explicit BlockFormat(const Node& node);

  int64_t n, k, block_size, blocks;
  int bits;
};

// Tensors whose sizes have been checked against the format.
struct StoredBlocks {
  StoredBlocks(const NodeScope& scope, const BlockFormat& format, const Tensor& codes,
               const Tensor& scales, const Tensor* zero_points);

  // N by K floats, where `groups` names the block of each of the K.
  Tensor dequantize(const NodeScope& scope, const Tensor& groups) const;

  BlockFormat format;
  Tensor codes;
  Tensor scales, shifts;  // N by blocks floats, as in BlockMatrix; `shifts` may not be defined.
};

class BlockWeights {
 public:
  BlockWeights() = default;
  BlockWeights(const NodeScope& scope, const StoredBlocks& stored);

  bool defined() const { return words_.defined(); }
  const BlockMatrix& matrix() const { return matrix_; }

 private:
  Tensor words_, scales_, shifts_;
  BlockMatrix matrix_ = {};
};

// Value number `index` of those that are packed `bits` apiece, the first in the lowest bits.
inline int packed_value(const uint8_t* bytes, int64_t index, int bits) {
  return bytes[index * bits >> 3] >> (index * bits & 7) & ((1 << bits) - 1);
}

}  // namespace onnx_light
