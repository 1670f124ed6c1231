// The hot loops over staged planes; staging.h describes the layout.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// The most lanes that any instruction set has for a staged type.
inline constexpr int64_t kMostLanes = 16;

// Element i of phase p of a staged row is column i * stride + p - pad of the input, or padding.
struct RowLayout {
  int64_t input_width, output_width, pad, stride;
  int64_t phases, phase_width;
  int64_t phase_pitch;  // The width in whole vectors.

  int64_t pitch() const { return phases * phase_pitch; }
};

// Row r of a staged plane is made from the input's row at sources[r], or is all padding if that is
// kPaddingRow. A row that no window reads is kUnreadRow, and is left as it is.
inline constexpr int64_t kPaddingRow = -1, kUnreadRow = -2;

struct StagedLayout {
  RowLayout row;
  int64_t rows;
  const int64_t* sources;
  int64_t input_size;  // Of one plane.
  int64_t plane_size;  // From one staged plane to the next.
  // Output (row, column) reads the elements starts[row] + taps[t] + column, for each tap t.
  int64_t output_rows, tap_count;
  const int64_t *starts, *taps;
};

// A whole tensor. Loads that hang over a row's ends stay inside it.
template <class T>
struct Readable {
  const T* data;
  int64_t size;
};

// Rows [first_row, first_row + rows) and the same for columns, of the matrix whose row (channel,
// tap) holds what that tap reads for each output.
struct PatchBlock {
  int64_t first_row, rows, first_column, columns, panel_width;
};

template <class T>
struct PlaneFilter {
  const T* weights;  // One per tap.
  T bias, minimum, maximum;
};

OL_SIMD_DECLARE(template <class T> void stage_planes(const StagedLayout& layout, Readable<T> x,
                                                     int64_t first, int64_t count, T* staged));
// In the panels that GEMM asks for.
OL_SIMD_DECLARE(template <class T> void pack_patches(const StagedLayout& layout, const T* staged,
                                                     const PatchBlock& block, T* target));
// One output plane from one staged plane.
OL_SIMD_DECLARE(template <class T> void filter_plane(const StagedLayout& layout, const T* staged,
                                                     const PlaneFilter<T>& filter, T* output));

}  // namespace onnx_light
