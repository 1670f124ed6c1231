// Making a contiguous tensor from a strided reading of another: the engine of Transpose, Slice,
// Expand, Tile and DepthToSpace. It takes every type, and runs in parallel when it is large.
#pragma once

#include "core/context.h"

namespace onnx_light {

// The tensor of `shape` whose element (i, j, ...) is that of `source` at position
// first + i * strides[0] + j * strides[1] + ... Strides may be zero or negative; the caller answers
// for the bounds. A view, if those elements are already adjacent.
Tensor strided_copy(const NodeScope& scope, const Tensor& source, int64_t first, const Shape& shape,
                    const Shape& strides);

// Axis i of the result is axis permutation[i] of `tensor`. Raises unless it is a permutation.
Tensor transpose(const NodeScope& scope, const Tensor& tensor, const Shape& permutation);

// Keeps the other axes in their order. Both axes must be in [0, rank).
Tensor move_axis(const NodeScope& scope, const Tensor& tensor, int64_t from, int64_t to);

}  // namespace onnx_light
