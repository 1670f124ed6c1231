// Making one staged row, for the *.simd.cpp files of convolution and pooling.
#pragma once

#include "kernels/convolution/staging_loops.h"
#include "simd/vec.h"

namespace onnx_light::OL_ISA {

OL_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// The vector at `offset`, with zeros in the lanes that lie outside the tensor.
template <class T>
[[gnu::noinline]] Vec<T> load_clipped(Readable<T> x, int64_t offset) {
  if (offset >= 0 && offset + kLanes<T> <= x.size) return load(x.data + offset);
  T lanes[kLanes<T>] = {};
  _Pragma("GCC unroll 1") for (int i = 0; i < kLanes<T>; ++i) {
    if (offset + i >= 0 && offset + i < x.size) lanes[i] = x.data[offset + i];
  }
  return load(lanes);
}

// Whether all that stage_row reads for the row at `offset` is inside the tensor.
template <class T>
OL_INLINE bool has_margins(const RowLayout& row, Readable<T> x, int64_t offset) {
  return offset >= row.pad && offset + row.phase_pitch * row.stride + kLanes<T> <= x.size + row.pad;
}

// Vectors deal out the strides 1 and 2, in rows whose columns can be counted in 32-bit lanes.
OL_INLINE int vector_stride(const RowLayout& row) {
  return row.stride <= 2 && (row.input_width + row.pitch()) >> 30 == 0 ? row.stride : 0;
}

// read(column) gives the vector that starts at a column; its lanes outside the row may be anything.
// `Stride` is vector_stride(row).
template <int Stride, class T, class Read>
OL_INLINE void stage_row(const RowLayout& row, T padding, T* target, Read read) {
  if constexpr (Stride == 0) {
    for (int64_t phase = 0; phase < row.phases; ++phase, target += row.phase_pitch) {
      for (int64_t i = 0, column = phase - row.pad; i < row.phase_pitch; ++i) {
        target[i] = column >= 0 && column < row.input_width ? read(column)[0] : padding;
        column += row.stride;
      }
    }
  } else {
    using Index = Lane<Mask<Vec<T>>>;
    // Counted from the lowest integer, so that one signed comparison tests both ends.
    constexpr Index kLowest = Index{-1} << (8 * sizeof(Index) - 1);
    const Vec<Index> end = splat<Index>(kLowest + row.input_width);
    Vec<Index> columns = iota<Index>() + static_cast<Index>(kLowest - row.pad);
    int64_t column = -row.pad;
    const auto next = [&]() __attribute__((always_inline)) {
      const Vec<T> values = read(column), result = columns < end ? values : splat(padding);
      column += kLanes<T>, columns += kLanes<T>;
      return result;
    };
    for (int64_t i = 0; i < row.phase_width; i += kLanes<T>) {
      const Vec<T> first = next();
      if constexpr (Stride == 1) {
        store(target + i, first);
      } else {
        const Vec<T> second = next();
        store(target + i, even_lanes(first, second));
        if (row.phases == 2) store(target + row.phase_pitch + i, odd_lanes(first, second));
      }
    }
  }
}

// Calls body.operator()<Stride>() with the row's vector_stride.
template <class Body>
OL_INLINE void with_vector_stride(const RowLayout& row, Body body) {
  const int stride = vector_stride(row);
  if (stride == 1) return body.template operator()<1>();
  if (stride == 2) return body.template operator()<2>();
  body.template operator()<0>();
}

// Writes a whole vector if there is `room`: what hangs over a row's end, the next row overwrites.
template <class V>
OL_INLINE void store_overhanging(Lane<V>* target, V v, int64_t room) {
  if (room >= kLanesOf<V>) [[likely]] {
    store(target, v);
  } else {
    store_partial(target, v, room);
  }
}

}  // namespace onnx_light::OL_ISA
