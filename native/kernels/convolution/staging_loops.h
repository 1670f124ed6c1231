// The hot loops over staged planes; staging.h describes the layout.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// Elements past a staged plane that a vector loop may touch.
inline constexpr int64_t kStagingSlack = 64;

// Row r of a staged plane is made from the input's row at sources[r], or is all padding if that is
// kPaddingRow. A row that no window reads is kUnreadRow, and is left as it is.
inline constexpr int64_t kPaddingRow = -1, kUnreadRow = -2;

struct StagedLayout {
  int64_t rows;
  const int64_t* sources;
  int64_t input_width, pad, stride;
  int64_t phases, phase_width;
  // Output (row, column) reads the elements starts[row] + taps[t] + column, for each tap t.
  int64_t output_rows, output_width, tap_count;
  const int64_t *starts, *taps;

  int64_t plane_size() const { return rows * phases * phase_width; }
};

// Rows [first_row, first_row + rows) and the same for columns, of the matrix whose row (channel,
// tap) holds what that tap reads for each output.
struct PatchBlock {
  int64_t first_row, rows, first_column, columns, panel_width;
};

enum class Slide { Maximum, Sum, Weighted };

template <class T>
struct SlideOptions {
  Slide kind;
  const T* weights = nullptr;  // One per tap, for Weighted.
  const T* scales = nullptr;   // One per output, for Sum; followed by kStagingSlack more.
  T bias = 0, minimum = -__builtin_inf(), maximum = __builtin_inf();  // For Weighted.
};

OL_SIMD_DECLARE(template <class T>
                void stage_plane(const StagedLayout& layout, const T* input, T padding, T* staged);
                // In the panels that GEMM asks for.
                template <class T> void pack_patches(const StagedLayout& layout, const T* staged,
                                                     const PatchBlock& block, T* target);
                // One output plane from one staged plane.
                template <class T> void slide(const StagedLayout& layout, const T* staged,
                                              const SlideOptions<T>& options, T* output));

}  // namespace onnx_light
