// The vectorised loops that move data. They know bytes, not types; strides count bytes.
// Source and target must not overlap. Kernels reach them through Mover, which knows strings too.
#pragma once

#include "core/isa.h"

namespace onnx_light {

inline constexpr int64_t kCacheLineBytes = 64;
// In a shorter row the partial cache lines at its ends outweigh the whole ones.
inline constexpr int64_t kShortestStreamedRow = 1024;

// `rows` rows of `bytes` each. A source stride may be zero or negative. With `streaming`, long rows
// bypass the caches, and the thread must call end_streaming() when it is done.
OL_SIMD_DECLARE(void copy_rows(const char* source, int64_t source_stride, char* target,
                               int64_t target_stride, int64_t rows, int64_t bytes, bool streaming));

// The same, to adjacent rows, of which the i-th comes from source + positions[i] * scale.
OL_SIMD_DECLARE(void gather_rows(const char* source, const int64_t* positions, int64_t scale,
                                 char* target, int64_t rows, int64_t bytes, bool streaming));

// target[column][row] = source[row][column], for items of `bytes` each. Meant for a block that fits
// in the cache; transpose() in strided_copy.h takes any tensor.
OL_SIMD_DECLARE(void transpose_block(const char* source, int64_t source_stride, char* target,
                                     int64_t target_stride, int64_t rows, int64_t columns,
                                     int64_t bytes));

}  // namespace onnx_light
