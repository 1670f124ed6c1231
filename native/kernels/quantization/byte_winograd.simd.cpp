#include "kernels/quantization/byte_winograd.h"

#include "kernels/quantization/byte_tile.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kTerms = 16, kShorts = 2 * kWords;
constexpr int64_t kQuadsAtOnce = 32;
// A cache line more than they need, so that the sixteen terms fall in different sets.
constexpr int64_t kFilterPitch = 2 * kQuadsAtOnce * kBytePanel + 16;
int64_t input_pitch(int64_t tiles, int64_t channels) { return tiles * channels / 2 + 48; }
int64_t sum_pitch(int64_t tiles) { return tiles * kBytePanel + 16; }

struct Place {
  Place(const ByteWinograd& p, int64_t tile) {
    const int64_t across = (p.width - 1) / 2, down = (p.height - 1) / 2;
    image = tile / across / down, y = tile / across % down * 2, x = tile % across * 2;
  }
  int64_t image, y, x;
};

void transform_input(const ByteWinograd& p, const Place& at, int16_t* terms, int64_t pitch) {
  // What lies past an odd edge reaches only outputs that are dropped.
  const uint8_t* rows[4];
  int64_t columns[4];
  for (int i = 0; i < 4; ++i) {
    rows[i] = p.x + (at.image * p.height + at_most(at.y + i, p.height - 1)) * p.width * p.channels;
    columns[i] = at_most(at.x + i, p.width - 1) * p.channels;
  }
  const int16_t flip = p.flip;
  for (int64_t next = 0, channels = p.channels; next < channels; next += kShorts) {
    const int64_t c = at_most(next, channels - kShorts);
    Shorts across[4][4];
    OL_UNROLL for (int i = 0; i < 4; ++i) {
      Shorts d[4];
      OL_UNROLL for (int j = 0; j < 4; ++j) d[j] = load_as_shorts(rows[i] + columns[j] + c) ^ flip;
      across[0][i] = d[0] - d[2], across[1][i] = d[1] + d[2];
      across[2][i] = d[2] - d[1], across[3][i] = d[1] - d[3];
    }
    OL_UNROLL for (int j = 0; j < 4; ++j) {
      const Shorts* d = across[j];
      store(terms + j * pitch + c, d[0] - d[2]);
      store(terms + (4 + j) * pitch + c, d[1] + d[2]);
      store(terms + (8 + j) * pitch + c, d[2] - d[1]);
      store(terms + (12 + j) * pitch + c, d[1] - d[3]);
    }
  }
}

// One pair of channels of a vector of filters, whose taps are `tap_pitch` apart.
template <int Pair>
OL_INLINE void transform_filters(const uint32_t* taps, int64_t tap_pitch, uint32_t* terms) {
  Shorts across[4][3];
  OL_UNROLL for (int i = 0; i < 3; ++i) {
    Shorts g[3];
    OL_UNROLL for (int j = 0; j < 3; ++j) {
      g[j] = widen_pair<Pair>(load_words(taps + (3 * i + j) * tap_pitch));
    }
    across[0][i] = g[0] + g[0], across[1][i] = g[0] + g[2] + g[1];
    across[2][i] = g[0] + g[2] - g[1], across[3][i] = g[2] + g[2];
  }
  OL_UNROLL for (int j = 0; j < 4; ++j) {
    const Shorts* g = across[j];
    const Shorts down[] = {g[0] + g[0], g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2] + g[2]};
    OL_UNROLL for (int i = 0; i < 4; ++i) {
      store(terms + (4 * i + j) * kFilterPitch + Pair * kBytePanel, bit_cast<Words>(down[i]));
    }
  }
}

// Tiles side by side become two runs of pixels.
void finish_tiles(const ByteWinograd& p, const Place& at, int64_t count, int64_t column,
                  int64_t columns, const int32_t* terms, int64_t pitch, int32_t* pixels) {
  for (int64_t j = 0; j < columns; j += kWords) {
    Ints start = load(p.b.sums + column + j) * -p.zero_point;
    if (p.result.bias) start += load_at_most(p.result.bias + column + j, columns - j);
    for (int64_t t = 0; t < count; ++t) {
      Ints across[2][4];
      OL_UNROLL for (int i = 0; i < 4; ++i) {
        const int32_t* m = terms + 4 * i * pitch + t * kBytePanel + j;
        const Ints second = load(m + pitch), third = load(m + 2 * pitch);
        across[0][i] = load(m) + second + third,
        across[1][i] = second - third - load(m + 3 * pitch);
      }
      OL_UNROLL for (int x = 0; x < 2; ++x) {
        const Ints* m = across[x];
        int32_t* top = pixels + (2 * t + x) * kBytePanel + j;
        store(top, ((m[0] + m[1] + m[2]) >> 2) + start);
        store(top + 2 * count * kBytePanel, ((m[1] - m[2] - m[3]) >> 2) + start);
      }
    }
  }
  const int64_t height = p.height - 2, width = p.width - 2;
  for (int64_t y = at.y; y < at_most(at.y + 2, height); ++y, pixels += 2 * count * kBytePanel) {
    const int64_t first = (at.image * height + y) * width + at.x;
    finish_sums(p.result, {first, at_most(2 * count, width - at.x), column, columns}, pixels);
  }
}

}  // namespace

int64_t winograd_scratch_size(int64_t tiles, int64_t channels) {
  return kTerms * (kFilterPitch + input_pitch(tiles, channels) + sum_pitch(tiles)) +
         4 * tiles * kBytePanel;
}

void convolve_winograd(const ByteWinograd& p, const Block& part, int32_t* scratch) {
  const int64_t tiles = part.rows, quads = p.channels / 4;
  const int64_t inputs_apart = input_pitch(tiles, p.channels), sums_apart = sum_pitch(tiles);
  uint32_t* filters = reinterpret_cast<uint32_t*>(scratch);
  int32_t *sums = scratch + kTerms * kFilterPitch, *pixels = sums + kTerms * sums_apart;
  int16_t* inputs = reinterpret_cast<int16_t*>(pixels + 4 * tiles * kBytePanel);
  int64_t rows[kMostWinogradTiles], offsets[kQuadsAtOnce];
  for (int64_t q = 0; q < kQuadsAtOnce; ++q) offsets[q] = 4 * q;
  for (int64_t t = 0; t < tiles; ++t) {
    rows[t] = t * p.channels;
    transform_input(p, Place(p, part.row + t), inputs + rows[t], 2 * inputs_apart);
  }
  alignas(64) const int32_t zeros[kBytePanel] = {};
  for (int64_t column = part.column; column < part.column + part.columns; column += kBytePanel) {
    const int64_t columns = at_most(kBytePanel, part.column + part.columns - column);
    const uint32_t* panel = p.b.words + column * p.b.quads;
    for (int64_t first = 0; first < quads; first += kQuadsAtOnce) {
      const int64_t count = at_most(kQuadsAtOnce, quads - first);
      for (int64_t q = 0; q < count; ++q) {
        for (int64_t j = 0; j < kBytePanel; j += kWords) {
          const uint32_t* taps = panel + (first + q) * kBytePanel + j;
          transform_filters<0>(taps, quads * kBytePanel, filters + 2 * q * kBytePanel + j);
          transform_filters<1>(taps, quads * kBytePanel, filters + 2 * q * kBytePanel + j);
        }
      }
      for (int64_t term = 0; term < kTerms; ++term) {
        int32_t* own = sums + term * sums_apart;
        const uint32_t* next_panel = panel + (9 * quads + term % 9 * quads + first) * kBytePanel;
        multiply_pair_rows(
            {reinterpret_cast<const char*>(inputs + 2 * term * inputs_apart + 4 * first), rows,
             offsets, count, filters + term * kFilterPitch, first ? own : zeros,
             first ? kBytePanel : 0, own, reinterpret_cast<const char*>(next_panel), 0},
            tiles, columns);
      }
    }
    for (int64_t t = 0, count; t < tiles; t += count) {
      const Place at(p, part.row + t);
      count = at_most(tiles - t, (p.width - 1 - at.x) / 2);
      finish_tiles(p, at, count, column, columns, sums + t * kBytePanel, sums_apart, pixels);
    }
  }
}

}  // namespace onnx_light::OL_ISA
