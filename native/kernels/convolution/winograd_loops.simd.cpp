#include "kernels/convolution/winograd_loops.h"

#include "kernels/convolution/staged_row.h"

#define OL_UNROLL _Pragma("GCC unroll 16")

namespace onnx_light::OL_ISA {
namespace {

constexpr int kWidth = kLanes<float>;
// With four filters: as many as leave a register for each one's inputs and one for a weight.
constexpr int kMostVectors = kVectorRegisters > 16 ? 4 : 3;
// So many channels of one term stay in the L1 cache while the filters pass over them.
constexpr int64_t kChannelsAtOnce = 64;
constexpr int kRunsAtOnce = 32;

// Up to a vector of tiles in one row. `y` and `x` are those of the first output.
struct Run {
  int64_t column, count, image, y, x;
};

// Calls body(runs, count) on the block's tiles, in order.
template <class Body>
OL_INLINE void for_runs(const WinogradBlock& b, Body body) {
  const int64_t per_row = (b.output_width + 1) / 2, rows = (b.output_height + 1) / 2;
  int64_t x = b.first_tile % per_row, y = b.first_tile / per_row % rows;
  int64_t image = b.first_tile / per_row / rows;
  for (int64_t column = 0; column < b.tiles;) {
    Run runs[kRunsAtOnce];
    int made = 0;
    while (made < kRunsAtOnce && column < b.tiles) {
      const int64_t count = least(kWidth, least(per_row - x, b.tiles - column));
      runs[made++] = {column, count, image, 2 * y, 2 * x};
      column += count;
      if ((x += count) == per_row) x = 0, ++y;
      if (y == rows) y = 0, ++image;
    }
    body(runs, made);
  }
}

OL_INLINE void transform_four_inputs(Floats& a, Floats& b, Floats& c, Floats& d) {
  const Floats sum = b + c;
  a -= c, d = b - d, c -= b, b = sum;
}

// read(row, column) is relative to the first tile's corner, which is at column `left` of the image.
template <class Read>
OL_INLINE void transform_input_run(int32_t left, int32_t width, float* terms, int64_t term_pitch,
                                   Read read) {
  Floats d[4][4];
  OL_UNROLL for (int shift = 0; shift < 4; shift += 2) {
    const Vec<uint32_t> columns = iota<uint32_t>() + static_cast<uint32_t>(left + shift);
    const Vec<uint32_t> end = splat<uint32_t>(width);
    OL_UNROLL for (int row = 0; row < 4; ++row) {
      const Floats first = read(row, shift), second = read(row, shift + kWidth);
      const Floats low = columns < end ? first : 0, high = columns + kWidth < end ? second : 0;
      d[row][shift] = even_lanes(low, high), d[row][shift + 1] = odd_lanes(low, high);
    }
    OL_UNROLL for (int j = shift; j < shift + 2; ++j) {
      transform_four_inputs(d[0][j], d[1][j], d[2][j], d[3][j]);
    }
  }
  OL_UNROLL for (int i = 0; i < 4; ++i) {
    transform_four_inputs(d[i][0], d[i][1], d[i][2], d[i][3]);
    OL_UNROLL for (int j = 0; j < 4; ++j) {
      store(terms, d[i][j]);
      terms += term_pitch;
      asm("" : "+r"(terms));  // Or GCC keeps sixteen pointers on the stack.
    }
  }
}

OL_INLINE void transform_input_run(const WinogradBlock& b, const Run& run, int64_t channel,
                                   float* terms, int64_t term_pitch) {
  static constexpr float kZeros[2 * kWidth + 2] = {};
  const int64_t top = run.y - b.pad_top, left = run.x - b.pad_left, plane = b.height * b.width;
  const int64_t corner =
      b.first_input + run.image * b.input_image_size + channel * plane + top * b.width + left;
  const bool has_margins = corner >= 0 && corner + 3 * b.width + 2 * kWidth + 2 <= b.x.size;
  float clipped[4][3 * kWidth];
  const float* rows[4];
  OL_UNROLL for (int i = 0; i < 4; ++i) {
    const int64_t offset = corner + i * b.width;
    if (static_cast<uint64_t>(top + i) >= static_cast<uint64_t>(b.height)) {
      rows[i] = kZeros;
    } else if (has_margins) [[likely]] {
      rows[i] = b.x.data + offset;
      __builtin_prefetch(rows[i] + plane + kWidth);
    } else {
      for (int j = 0; j < 3 * kWidth; j += kWidth)
        store(clipped[i] + j, load_clipped(b.x, offset + j));
      rows[i] = clipped[i];
    }
  }
  transform_input_run(left, b.width, terms + run.column, term_pitch,
                      [&](int row, int column) { return load(rows[row] + column); });
}

// What a run writes past its last tile, the next one overwrites.
void transform_inputs(const WinogradBlock b, const WinogradTerms layout, float* terms) {
  const int64_t last_vector = (b.tiles - 1) / kWidth * kWidth;
  for_runs(b, [&](const Run* runs, int count) {
    const Run& last = runs[count - 1];
    // Lanes that no run reaches are multiplied too, and must not be slow subnormals.
    const bool leaves_lanes = last.column + last.count == b.tiles && last.column < last_vector;
    for (int64_t channel = 0; channel < b.channels; ++channel) {
      float* row = terms + channel * layout.row_pitch;
      for (int term = 0; leaves_lanes && term < kWinogradTerms; ++term) {
        store(row + term * layout.term_pitch + last_vector, Floats{});
      }
      for (int i = 0; i < count; ++i)
        transform_input_run(b, runs[i], channel, row, layout.term_pitch);
    }
  });
}

// A strip of filters times some vectors of tiles, for one term. Rows of both are `pitch` apart.
template <int Vectors>
OL_INLINE void multiply_tile(const float* weights, const float* inputs, int64_t depth,
                             int64_t pitch, bool continues, float* results) {
  Floats sums[kWinogradStrip][Vectors] = {};
  const auto for_sums = [&](auto body) __attribute__((always_inline)) {
    OL_UNROLL for (int f = 0; f < kWinogradStrip; ++f) {
      OL_UNROLL for (int v = 0; v < Vectors; ++v)
          body(sums[f][v], results + f * pitch + v * kWidth);
    }
  };
  const int64_t ahead = depth * kWinogradStrip;  // What this strip needs in the next pass.
  const float* end = weights + ahead;
  _Pragma("GCC unroll 2") for (; weights != end; weights += kWinogradStrip) {
    __builtin_prefetch(weights + ahead);
    Floats row[Vectors];
    OL_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = load(inputs + v * kWidth);
    OL_UNROLL for (int f = 0; f < kWinogradStrip; ++f) {
      const Floats weight = splat(weights[f]);
      OL_UNROLL for (int v = 0; v < Vectors; ++v) sums[f][v] = fma(weight, row[v], sums[f][v]);
    }
    inputs += pitch;
  }
  if (continues) for_sums([](Floats& sum, float* at) { sum += load(at); });
  for_sums([](Floats& sum, float* at) { store(at, sum); });
}

[[gnu::noinline]] void multiply_strip(const float* weights, const float* inputs, int64_t depth,
                                      int64_t vectors, int64_t pitch, bool continues,
                                      float* results) {
  const auto multiply = [&]<int Vectors>() __attribute__((always_inline)) {
    multiply_tile<Vectors>(weights, inputs, depth, pitch, continues, results);
    inputs += Vectors * kWidth, results += Vectors * kWidth, vectors -= Vectors;
  };
  // One vector alone has too few sums to hide the latency of a multiply-add.
  while (vectors >= kMostVectors && (kMostVectors % 2 == 0 || vectors != kMostVectors + 1)) {
    multiply.template operator()<kMostVectors>();
  }
  while (vectors >= 2) multiply.template operator()<2>();
  if (vectors) multiply.template operator()<1>();
}

template <int First, int... Lanes>
OL_INLINE Floats interleave(Floats a, Floats b, LaneList<Lanes...>) {
  return __builtin_shufflevector(a, b, (First + Lanes / 2 + Lanes % 2 * kWidth)...);
}

OL_INLINE void finish(const Epilogue<float>& e, Floats v, float* y, int64_t at, int64_t count) {
  if (e.addend) v += load_partial(e.addend + at, least(count, kWidth));
  if (e.clamps) v = min(splat(e.maximum), max(splat(e.minimum), v));
  store_partial(y + at, v, count);
}

// Returns zeros, or NaN in the lanes of tiles that have an output that is not finite.
OL_INLINE Floats transform_output_run(const WinogradBlock& b, const Run& run, int64_t filter,
                                      const float* terms, int64_t term_pitch) {
  Floats left[4], right[4];
  terms += run.column;
  OL_UNROLL for (int i = 0; i < 4; ++i, terms += 4 * term_pitch) {
    asm("" : "+r"(terms));
    const Floats second = load(terms + term_pitch), third = load(terms + 2 * term_pitch);
    left[i] = load(terms) + second + third;
    right[i] = second - third - load(terms + 3 * term_pitch);
  }
  const float bias = b.epilogue.row_bias ? b.epilogue.row_bias[filter] : 0;
  const Floats outputs[2][2] = {{left[0] + left[1] + left[2], right[0] + right[1] + right[2]},
                                {left[1] - left[2] - left[3], right[1] - right[2] - right[3]}};
  const int64_t count = least(2 * run.count, b.output_width - run.x);
  const int64_t plane = b.output_height * b.output_width;
  int64_t at = run.image * b.output_image_size + filter * plane + run.y * b.output_width + run.x;
  OL_UNROLL for (int i = 0; i < 2; ++i, at += b.output_width) {
    if (run.y + i == b.output_height) break;
    __builtin_prefetch(b.y + at + plane + kWidth);
    const Floats even = outputs[i][0] + bias, odd = outputs[i][1] + bias;
    finish(b.epilogue, interleave<0>(even, odd, CountUp<kWidth>()), b.y, at, count);
    if (count <= kWidth) continue;
    finish(b.epilogue, interleave<kWidth / 2>(even, odd, CountUp<kWidth>()), b.y, at + kWidth,
           count - kWidth);
  }
  const Floats all = (outputs[0][0] + outputs[0][1]) + (outputs[1][0] + outputs[1][1]);
  return iota<int32_t>() < static_cast<int32_t>(run.count) ? all - all : 0;
}

bool transform_outputs(const WinogradBlock b, int64_t first, int64_t filters,
                       const WinogradTerms layout, const float* terms) {
  Floats poison = {};
  for_runs(b, [&](const Run* runs, int count) {
    for (int64_t f = 0; f < filters; ++f) {
      const float* row = terms + f * layout.row_pitch;
      for (int i = 0; i < count; ++i) {
        poison += transform_output_run(b, runs[i], first + f, row, layout.term_pitch);
      }
    }
  });
  return !any(poison != poison);
}

using Strip = Vec<float, kWinogradStrip>;

OL_INLINE void transform_three_weights(Strip a, Strip b, Strip c, Strip* terms) {
  terms[0] = a, terms[1] = (a + c + b) * 0.5f, terms[2] = (a + c - b) * 0.5f, terms[3] = c;
}

}  // namespace

void transform_filters(const float* weights, int64_t filters, int64_t channels, float* target) {
  const auto filter = [&](int f) { return weights + least(f, filters - 1) * channels * 9; };
  const float *a = filter(0), *b = filter(1), *c = filter(2), *d = filter(3);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto tap = [&, at = 9 * channel](int i) {
      return Strip{a[at + i], b[at + i], c[at + i], d[at + i]};
    };
    Strip columns[3][4], terms[4];
    for (int j = 0; j < 3; ++j) transform_three_weights(tap(j), tap(3 + j), tap(6 + j), columns[j]);
    for (int i = 0; i < 4; ++i) {
      transform_three_weights(columns[0][i], columns[1][i], columns[2][i], terms);
      for (int j = 0; j < 4; ++j) {
        store(target + ((4 * i + j) * channels + channel) * kWinogradStrip, terms[j]);
      }
    }
  }
}

bool convolve_tiles(const WinogradBlock& b, float* scratch) {
  const WinogradTerms inputs(b.channels, b.tiles), sums(kWinogradFilters, b.tiles);
  const int64_t vectors = (b.tiles + kWidth - 1) / kWidth, pitch = inputs.row_pitch;
  float* results = scratch + inputs.size();
  transform_inputs(b, inputs, scratch);
  for (int64_t first = 0; first < b.filters; first += kWinogradFilters) {
    const int64_t filters = least(kWinogradFilters, b.filters - first);
    for (int64_t term = 0; term < kWinogradTerms; ++term) {
      for (int64_t channel = 0; channel < b.channels; channel += kChannelsAtOnce) {
        const float* weights = b.weights + (term * b.channels + channel) * kWinogradStrip;
        for (int64_t f = 0; f < filters; f += kWinogradStrip) {
          multiply_strip(weights + (first + f) * kWinogradTerms * b.channels,
                         scratch + term * inputs.term_pitch + channel * pitch,
                         least(kChannelsAtOnce, b.channels - channel), vectors, pitch, channel > 0,
                         results + term * sums.term_pitch + f * pitch);
        }
      }
    }
    if (!transform_outputs(b, first, filters, sums, results)) return false;
  }
  return true;
}

}  // namespace onnx_light::OL_ISA
