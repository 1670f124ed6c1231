// Windows in which each channel keeps to itself: depthwise convolution and pooling.
#include "kernels/convolution/channels_last/vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// A Fold has start(channel), weight(tap, channel), add(sum, value, weight) and
// finish(pixel, offset, sum, count).
template <int Vectors, bool IsPartial, class Fold>
OL_INLINE void fold_vectors(const PixelTile& tile, const TapSources* sources, int64_t taps,
                            int64_t channel, int64_t count, const Fold& fold) {
  Floats sums[kTilePixels][Vectors];
  OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
    const Floats start = fold.start(channel + v * kWidth);
    OL_UNROLLED for (int i = 0; i < kTilePixels; ++i) sums[i][v] = start;
  }
  int64_t tap = 0;
  do {
    Floats w[Vectors];
    OL_UNROLLED for (int v = 0; v < Vectors; ++v) w[v] = fold.weight(tap, channel + v * kWidth);
    OL_UNROLLED for (int i = 0; i < kTilePixels; ++i) {
      const float* x = sources[tap].at[i] + channel;
      OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
        const Floats value = IsPartial ? load_partial(x, count) : load(x + v * kWidth);
        sums[i][v] = fold.add(sums[i][v], value, w[v]);
      }
    }
  } while (++tap < taps);
  const int64_t pixels = tile.pixels;
  OL_UNROLLED for (int i = 0; i < kTilePixels; ++i) {
    if (i == pixels) break;
    const int64_t target = tile.targets[i] + channel;
    OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
      fold.finish(i, target + v * kWidth, sums[i][v], IsPartial ? count : kWidth);
    }
  }
}

template <class Fold>
OL_INLINE void fold_tile(const PixelTiles& tiles, int64_t t, int64_t channels, const Fold& fold) {
  const PixelTile& tile = tiles.tiles[t];
  const int64_t taps = tiles.taps;
  const TapSources* sources = tiles.sources + t * taps;
  int64_t c = 0;
  for (; c + 2 * kWidth <= channels; c += 2 * kWidth) {
    fold_vectors<2, false>(tile, sources, taps, c, kWidth, fold);
  }
  if (c + kWidth <= channels) {
    fold_vectors<1, false>(tile, sources, taps, c, kWidth, fold);
    c += kWidth;
  }
  if (c < channels) fold_vectors<1, true>(tile, sources, taps, c, channels - c, fold);
}

struct Filter {
  OL_INLINE Floats start(int64_t channel) const { return load(bias + channel); }
  OL_INLINE Floats weight(int64_t tap, int64_t channel) const {
    return load(weights + tap * pitch + channel);
  }
  OL_INLINE Floats add(Floats sum, Floats value, Floats w) const { return fma(value, w, sum); }
  OL_INLINE void finish(int, int64_t offset, Floats sum, int64_t count) const {
    writer.write(offset, sum, count);
  }

  const float *weights, *bias;
  int64_t pitch;
  ResultWriter writer;
};

struct Maximum {
  OL_INLINE Floats start(int64_t) const { return splat(-__builtin_inff()); }
  OL_INLINE Floats weight(int64_t, int64_t) const { return Floats{}; }
  OL_INLINE Floats add(Floats most, Floats value, Floats) const { return max_or_nan(value, most); }
  OL_INLINE void finish(int, int64_t offset, Floats most, int64_t count) const {
    store_some(y + offset, most, count);
  }

  float* y;
};

struct Mean {
  OL_INLINE Floats start(int64_t) const { return Floats{}; }
  OL_INLINE Floats weight(int64_t, int64_t) const { return Floats{}; }
  OL_INLINE Floats add(Floats sum, Floats value, Floats) const { return sum + value; }
  OL_INLINE void finish(int pixel, int64_t offset, Floats sum, int64_t count) const {
    store_some(y + offset, sum * scales[pixel], count);
  }

  float* y;
  float scales[kTilePixels];
};

}  // namespace

void filter_channels(const PixelTiles& tiles, int64_t channels, const float* weights,
                     const PixelResults& results) {
  const int64_t pitch = (channels + kWidth - 1) / kWidth * kWidth;
  const Filter filter{weights, results.bias, pitch, ResultWriter(results)};
  for (int64_t t = 0; t < tiles.count; ++t) fold_tile(tiles, t, channels, filter);
}

void channel_maxima(const PixelTiles& tiles, int64_t channels, float* y) {
  for (int64_t t = 0; t < tiles.count; ++t) fold_tile(tiles, t, channels, Maximum{y});
}

void channel_means(const PixelTiles& tiles, int64_t channels, const float* uncounted, float* y) {
  for (int64_t t = 0; t < tiles.count; ++t) {
    Mean mean{y, {}};
    for (int i = 0; i < kTilePixels; ++i) {
      int64_t counted = 0;
      _Pragma("GCC unroll 1") for (int64_t tap = 0; tap < tiles.taps; ++tap) {
        counted += tiles.sources[t * tiles.taps + tap].at[i] != uncounted;
      }
      mean.scales[i] = 1.0f / counted;
    }
    fold_tile(tiles, t, channels, mean);
  }
}

}  // namespace onnx_light::OL_ISA
