// Exact products of 8-bit matrices, on the scope's threads.
#pragma once

#include "kernels/quantization/byte_weights.h"

namespace onnx_light {

// The left operand. Run r of row i starts at element rows[i] + runs[r] of `values`.
struct ByteRows {
  const Tensor& values;
  const Tensor &rows, &runs;  // INT64
  int32_t zero_point;
  // How many bytes may be read past the end of `values`.
  int64_t slack = 0;
};

// Where one of a stack of products finds its parts, in elements.
struct ByteItem {
  int64_t a = 0;       // Added to each row's start.
  int64_t matrix = 0;  // Of B; its columns' scales follow those of the matrices before it.
  int64_t row = 0;     // Its first among the rows' parameters.
  int64_t y = 0, bias = 0;
};

// The kernel must be registered through with_gemm_tuning. `row_zeros`, if it is not null, replaces
// the one zero point.
void multiply_bytes(const NodeScope& scope, const ByteRows& a, const ByteWeights& b,
                    const ByteResult& result, int64_t count, FunctionRef<ByteItem(int64_t)> locate,
                    const int32_t* row_zeros = nullptr);

// Bytes after an operand that the loops may read, and multiply by zero.
inline constexpr int64_t kByteSlack = 64;

// 0, step, 2 * step, ...
Tensor multiples(int64_t count, int64_t step);

}  // namespace onnx_light
