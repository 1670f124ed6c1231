// How the matrix product cuts its dimensions.
#pragma once

#include "kernels/linalg/gemm.h"

namespace onnx_light {

// The size of `count` nearly equal pieces of `extent`, in whole units.
inline int64_t piece_size(int64_t extent, int64_t count, int64_t unit) {
  return round_up(ceil_div(extent, count), unit);
}

// The same for the fewest pieces of at most `limit`. Pieces of a packed operand stay whole units.
inline int64_t tile_size(int64_t extent, int64_t limit, int64_t unit, bool is_packed) {
  if (extent <= limit) return extent;
  const int64_t size = piece_size(extent, ceil_div(extent, limit), unit);
  return size <= limit || is_packed ? size : limit;
}

// Up to two strips, packing B costs more than it saves.
inline constexpr int64_t kFewRows = 2 * kStripRows;
// B is then read where it lies, in blocks that are this much wider and shallower, because the
// hardware prefetches along rows.
inline constexpr int64_t kStreamingAspect = 64;

template <class T>
bool streams_b(const Product<T>& product) {
  return product.m <= kFewRows && !product.supply_b && product.b.column_stride == 1;
}

}  // namespace onnx_light
