// The inner loops of Winograd's F(2x2, 3x3). A tile of 2x2 outputs reads 4x4 inputs. Inputs and
// filters are each transformed into 16 terms, multiplied term by term and summed over the channels,
// and the 16 sums are transformed into the outputs. Vectors lie along a row of tiles.
#pragma once

#include "kernels/convolution/staging_loops.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

inline constexpr int64_t kWinogradTerms = 16;
// Transformed weights are laid out as [strip][term][channel][filter of the strip].
inline constexpr int64_t kWinogradStrip = 4;
// Filters whose sums are made together, and stay in the L2 cache until they are transformed.
inline constexpr int64_t kWinogradFilters = 32;

// Consecutive tiles, counted row by row through all images, for some filters of one group.
struct WinogradBlock {
  Readable<float> x;
  int64_t first_input, input_image_size;  // Where the group starts, and from image to image.
  int64_t channels, height, width, pad_top, pad_left;
  int64_t first_tile, tiles;
  const float* weights;
  int64_t filters;
  float* y;
  int64_t output_image_size, output_height, output_width;
  Epilogue<float> epilogue;  // Its addend lies as `y` does.
};

// A matrix for each term, with a row for each channel or filter, and a column for each tile.
struct WinogradTerms {
  WinogradTerms(int64_t rows, int64_t tiles)
      // A vector may hang over the last tile. Odd numbers of cache lines spread over all sets.
      : row_pitch((tiles + 2 * kMostLanes - 1) / kMostLanes * kMostLanes | kMostLanes),
        term_pitch(rows * row_pitch | kMostLanes) {}

  int64_t size() const { return kWinogradTerms * term_pitch; }

  int64_t row_pitch, term_pitch;
};

// One strip, of which `filters` exist.
OL_SIMD_DECLARE(void transform_filters(const float* weights, int64_t filters, int64_t channels,
                                       float* target));
// `scratch` holds the terms of the channels and of kWinogradFilters. False if a sum is not finite.
OL_SIMD_DECLARE(bool convolve_tiles(const WinogradBlock& block, float* scratch));

}  // namespace onnx_light
