// The loops over a matrix whose columns are quantised in blocks, to 2, 4 or 8 bits.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

// Ordered by panel, block and column; FLOAT, or a half type where that loses nothing.
struct BlockParameters {
  const char* data;
  DType type;
};

// Cut into panels of two vectors. A lane is a column, and holds 32 bits of its codes as the model
// packs them, so no product needs a sum across lanes. A weight is
// (code - 2^(bits - 1) + shift) * scale.
struct BlockMatrix {
  const uint32_t* words;
  BlockParameters scales, shifts;  // Without zero points, shifts.data is null.
  int64_t n, k, blocks, block_size;
  int bits;

  int64_t words_per_block() const { return block_size * bits / 32; }
  int64_t padded_k() const { return blocks * block_size; }
};

// Of one block of one row of activations, which are quantised to INT8 about zero.
struct ActivationBlock {
  float scale, sum;
  int32_t offset;  // -2^(bits - 1) * sum
};

// Rows of the result. The activations are `reals` or else `codes`, with a stride of padded_k().
struct BlockRows {
  int64_t count;
  const float* reals;
  const int8_t* codes;
  const ActivationBlock* blocks;  // By block, and then by row.
  int64_t blocks_apart;
  const float* bias;  // May be null.
  float* y;
};

OL_SIMD_DECLARE(int64_t block_panel_width());
// Lays out `columns` runs of `words` each as one panel.
OL_SIMD_DECLARE(void pack_block_panel(const uint8_t* source, int64_t columns, int64_t words,
                                      uint32_t* target));
// `row` holds padded_k() values.
OL_SIMD_DECLARE(void quantize_activations(const BlockMatrix& b, const float* row, int8_t* codes,
                                          ActivationBlock* blocks, int64_t blocks_apart));
// Both compute the panels [first, last).
OL_SIMD_DECLARE(void multiply_block_codes(const BlockMatrix& b, const BlockRows& rows,
                                          int64_t first, int64_t last, bool dot_products));
OL_SIMD_DECLARE(void multiply_block_reals(const BlockMatrix& b, const BlockRows& rows,
                                          int64_t first, int64_t last));
// Serves as Product::supply_b.
OL_SIMD_DECLARE(void dequantize_blocks(const BlockMatrix& b, const PanelRequest<float>& request));

}  // namespace onnx_light
