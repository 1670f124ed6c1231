// The hot loops over float images whose channels are last. Vectors lie along the channels, and a
// register tile is a few pixels. Each tap of each pixel has a pointer, to the input or to a pixel
// of padding, so no loop knows of borders, strides or dilations.
#pragma once

#include "core/isa.h"

namespace onnx_light {

inline constexpr int kTilePixels = 6;

// Tap t of window i reads position start + i * stride + t * dilation of `input` positions, and the
// window's result goes to position first + i * step of `output` positions.
struct SweepAxis {
  int64_t input = 1, windows = 1, kernel = 1, start = 0, stride = 1, dilation = 1;
  int64_t output = 1, first = 0, step = 1;
};

// Windows are counted row by row through all images.
struct Sweep {
  int64_t images;
  SweepAxis rows, columns;
  int64_t channels, filters;  // From pixel to pixel, in the input and in the result.
  const float* x = nullptr;
  const float* padding = nullptr;  // One pixel.
};

struct PixelTile {
  int64_t pixels;
  int64_t targets[kTilePixels];  // Offsets in the result.
};

// What one tap reads for each pixel of a tile. Spare pixels read something too.
struct TapSources {
  const float* at[8];
};

struct PixelTiles {
  int64_t count, taps;
  PixelTile* tiles;
  TapSources* sources;  // `taps` for each tile.
};

// y = clamp(sums + bias + addend). Whole vectors of `bias` can be read; the addend lies as `y`
// does, and may be `y`. Both may be null.
struct PixelResults {
  float* y;
  const float *bias = nullptr, *addend = nullptr;
  float minimum = -__builtin_inff(), maximum = __builtin_inff();
};

// Some channels of some taps, times a panel of filters that is as wide as their whole vectors.
struct PanelProduct {
  int64_t first_tap, taps, first_channel, channels, filters;
  const float* weights;  // [tap][channel][filter]
  PixelResults results;
};

struct PanelShape {
  int64_t lanes, most_vectors;
};

OL_SIMD_DECLARE(PanelShape panel_shape());
// Spreads so many windows evenly over the tiles.
OL_SIMD_DECLARE(void locate_tiles(const Sweep& sweep, int64_t first, int64_t count,
                                  const PixelTiles& tiles));
// Meanwhile it fetches as many weights again, from behind these, into the cache.
OL_SIMD_DECLARE(void multiply_tiles(const PixelTiles& tiles, const PanelProduct& product));

// Each channel on its own. `weights` is [tap][channel], with the channels in whole vectors.
OL_SIMD_DECLARE(void filter_channels(const PixelTiles& tiles, int64_t channels,
                                     const float* weights, const PixelResults& results));
// A few rows of up to kStripWidth results, for the same job as filter_channels.
inline constexpr int kStripWidth = 7, kTallestStripKernel = 7;
struct PixelStrip {
  int64_t image, row, rows, column, columns;
};
using StripLoop = void (*)(const Sweep& sweep, const PixelStrip& strip, const float* weights,
                           const PixelResults& results);
OL_SIMD_DECLARE(StripLoop strip_loop(const Sweep& sweep));  // Null if it has none for the window.

OL_SIMD_DECLARE(void channel_maxima(const PixelTiles& tiles, int64_t channels, float* y));
// Taps that read `uncounted` are left out of the divisor.
OL_SIMD_DECLARE(void channel_means(const PixelTiles& tiles, int64_t channels,
                                   const float* uncounted, float* y));

// Winograd's F(4x4, 3x3). A square of 4x4 results reads 6x6 pixels. These and the filters are each
// transformed into 36 terms, multiplied term by term and summed over the channels, and the 36 sums
// are transformed into the results.
inline constexpr int64_t kSquareSide = 4, kSquareTerms = 36;

struct Square {
  int64_t image, row, column;  // Of its first result.
};

// From [9][count] to [36][count], where `count` is in whole vectors.
OL_SIMD_DECLARE(void transform_weights(const float* weights, int64_t count, float* terms));
// Each term gets the channels in whole vectors.
OL_SIMD_DECLARE(void transform_square(const Sweep& sweep, const Square& square, float* terms,
                                      int64_t term_pitch));
// False if a result is not finite.
OL_SIMD_DECLARE(bool finish_square(const Sweep& sweep, const Square& square, const float* sums,
                                   int64_t term_pitch, int64_t filters,
                                   const PixelResults& results));

}  // namespace onnx_light
