// Finding what the pixels of a tile read, and multiplying that by a panel of filters.
#include "kernels/convolution/channels_last/vectors.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kLineBytes = 64;

// So many cache lines of weights are fetched ahead for each row that is read. Several tiles share
// that work, but the smallest is alone, and waits for nothing but the weights.
template <int Pixels, int Vectors>
constexpr int kLinesAhead = (Vectors * kVectorBytes - 1) / (kLineBytes * (Pixels > 2 ? 2 : 1)) + 1;
constexpr int kBytesAheadAlone = 4096;

template <int Pixels, int Vectors>
void multiply_tile(const PixelTile& tile, const TapSources* sources, const PanelProduct& p,
                   const char* ahead, int64_t ahead_step) {
  Floats sums[Pixels][Vectors];
  OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
    const Floats bias = p.results.bias ? load(p.results.bias + v * kWidth) : Floats{};
    OL_UNROLLED for (int i = 0; i < Pixels; ++i) sums[i][v] = bias;
  }
  const float* weights = p.weights;
  const int64_t begin = p.first_channel, end = begin + p.channels;
  for (const TapSources* last = sources + p.taps; sources < last; ++sources) {
    const float* x[Pixels];
    OL_UNROLLED for (int i = 0; i < Pixels; ++i) x[i] = sources->at[i];
    int64_t channel = begin;
    do {
      Floats w[Vectors];
      OL_UNROLLED for (int v = 0; v < Vectors; ++v) w[v] = load(weights + v * kWidth);
      OL_UNROLLED for (int line = 0; line < kLinesAhead<Pixels, Vectors>; ++line) {
        __builtin_prefetch(ahead + line * kLineBytes, 0, 2);
      }
      OL_UNROLLED for (int i = 0; i < Pixels; ++i) {
        const Floats value = splat(x[i][channel]);
        OL_UNROLLED for (int v = 0; v < Vectors; ++v) sums[i][v] = fma(value, w[v], sums[i][v]);
      }
      weights += Vectors * kWidth, ahead += ahead_step;
    } while (++channel < end);
  }
  const ResultWriter writer(p.results);
  const int64_t pixels = tile.pixels, in_last = p.filters - (Vectors - 1) * kWidth;
  OL_UNROLLED for (int i = 0; i < Pixels; ++i) {
    if (i == pixels) break;
    const int64_t target = tile.targets[i];
    OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
      writer.write(target + v * kWidth, sums[i][v], v + 1 < Vectors ? kWidth : in_last);
    }
  }
}

// A tile's results lie far apart, in a pattern that the hardware does not foresee.
template <int Vectors>
OL_INLINE void fetch_results(const PixelTile& tile, const float* results) {
  for (int64_t i = 0; i < tile.pixels; ++i) {
    OL_UNROLLED for (int at = 0; at < Vectors * kWidth; at += kLineBytes / 4) {
      __builtin_prefetch(results + tile.targets[i] + at, 0, 3);
    }
  }
}

template <int Vectors>
void multiply_panel(const PixelTiles& tiles, const PanelProduct& p) {
  if constexpr (Vectors > 1) {
    if (p.filters <= (Vectors - 1) * kWidth) return multiply_panel<Vectors - 1>(tiles, p);
  }
  constexpr int64_t kRowBytes = Vectors * kVectorBytes,
                    kMost = kLinesAhead<kTilePixels, Vectors> * kLineBytes;
  const int64_t depth = p.taps * p.channels, share = (kRowBytes + tiles.count - 1) / tiles.count;
  const int64_t step = share < kMost ? share : kMost;
  const char* ahead = reinterpret_cast<const char*>(p.weights) + depth * kRowBytes;
  if (tiles.tiles[0].pixels <= 2) {
    return multiply_tile<2, Vectors>(tiles.tiles[0], tiles.sources + p.first_tap, p,
                                     ahead - depth * kRowBytes + kBytesAheadAlone, kRowBytes);
  }
  for (int64_t t = 0; t < tiles.count; ++t, ahead += depth * step) {
    const PixelTile& tile = tiles.tiles[t];
    fetch_results<Vectors>(tile, p.results.y);
    if (p.results.addend && p.results.addend != p.results.y) {
      fetch_results<Vectors>(tile, p.results.addend);
    }
    const auto multiply = tile.pixels == 6   ? multiply_tile<6, Vectors>
                          : tile.pixels == 5 ? multiply_tile<5, Vectors>
                                             : multiply_tile<4, Vectors>;
    multiply(tile, tiles.sources + t * tiles.taps + p.first_tap, p, ahead, step);
  }
}

// For windows whose first taps are at these rows and columns, and so at these addresses.
OL_INLINE void list_sources(const Sweep& s, Longs rows, Longs columns, Longs corners, int lane,
                            TapSources* sources) {
  const int64_t pixel_bytes = s.channels * sizeof(float);
  const int64_t down = s.rows.dilation * s.columns.input * pixel_bytes;
  const int64_t right = s.columns.dilation * pixel_bytes;
  const Longs padding = splat(reinterpret_cast<int64_t>(s.padding));
  for (int64_t i = 0; i < s.rows.kernel; ++i, rows += s.rows.dilation, corners += down) {
    const auto has_row = is_inside(rows, s.rows.input);
    Longs column = columns, address = corners;
    for (int64_t j = 0; j < s.columns.kernel; ++j, ++sources) {
      const Longs chosen = has_row & is_inside(column, s.columns.input) ? address : padding;
      __builtin_memcpy(sources->at + lane, &chosen, sizeof chosen);
      column += s.columns.dilation, address += right;
    }
  }
}

// Whether window i reads just position i, and goes there.
OL_INLINE bool is_pointwise(const SweepAxis& a) {
  return a.kernel == 1 && a.start == 0 && a.stride == 1 && a.windows == a.input &&
         a.windows == a.output;
}

OL_INLINE void locate_points(const Sweep& s, int64_t first, int64_t count,
                             const PixelTiles& tiles) {
  const int64_t fewest = count / tiles.count, fuller = count % tiles.count;
  for (int64_t t = 0; t < tiles.count; ++t) {
    const int64_t pixels = tiles.tiles[t].pixels = fewest + (t < fuller);
    OL_UNROLLED for (int i = 0; i < kTilePixels; ++i) {
      tiles.sources[t].at[i] = i < pixels ? s.x + (first + i) * s.channels : s.padding;
      tiles.tiles[t].targets[i] = (first + i) * s.filters;
    }
    first += pixels;
  }
}

}  // namespace

PanelShape panel_shape() { return {kWidth, kMostVectors}; }

void locate_tiles(const Sweep& sweep, int64_t first, int64_t count, const PixelTiles& tiles) {
  const Sweep s = sweep;
  if (is_pointwise(s.rows) && is_pointwise(s.columns)) return locate_points(s, first, count, tiles);
  const int64_t pixel_bytes = s.channels * sizeof(float);
  const int64_t fewest = count / tiles.count, fuller = count % tiles.count;
  int64_t column = first % s.columns.windows, row = first / s.columns.windows % s.rows.windows;
  int64_t image = first / s.columns.windows / s.rows.windows;
  for (int64_t t = 0; t < tiles.count; ++t) {
    PixelTile& tile = tiles.tiles[t];
    const int64_t pixels = tile.pixels = fewest + (t < fuller);
    // Lane by lane in registers, since a vector cannot be loaded from scalars just stored.
    for (int lane = 0; lane < kTilePixels; lane += kLanes<int64_t>) {
      Longs rows = splat(INT64_MIN / 2), columns = {}, corners = {};  // Spare lanes read padding.
      for (int64_t i = lane; i < pixels && i < lane + kLanes<int64_t>;) {
        const int64_t top = s.rows.start + row * s.rows.stride;
        const int64_t left = s.columns.start + column * s.columns.stride;
        const int64_t corner = (image * s.rows.input + top) * s.columns.input + left;
        const Longs ahead = iota<int64_t>() - (i - lane), along = ahead * s.columns.stride;
        rows = ahead >= 0 ? splat(top) : rows;
        columns = ahead >= 0 ? left + along : columns;
        corners =
            ahead >= 0 ? reinterpret_cast<int64_t>(s.x) + (corner + along) * pixel_bytes : corners;
        const int64_t line = image * s.rows.output + s.rows.first + row * s.rows.step;
        const int64_t line_start = line * s.columns.output + s.columns.first;
        for (; i < pixels && i < lane + kLanes<int64_t> && column < s.columns.windows; ++column) {
          tile.targets[i++] = (line_start + column * s.columns.step) * s.filters;
        }
        if (column < s.columns.windows) continue;
        column = 0;
        if (++row == s.rows.windows) row = 0, ++image;
      }
      list_sources(s, rows, columns, corners, lane, tiles.sources + t * tiles.taps);
    }
  }
}

void multiply_tiles(const PixelTiles& tiles, const PanelProduct& product) {
  multiply_panel<kMostVectors>(tiles, product);
}

}  // namespace onnx_light::OL_ISA
