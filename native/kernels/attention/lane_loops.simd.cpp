#include "kernels/attention/lane_loops.h"

#include "kernels/linalg/multiply_add.h"
#include "kernels/normalization/exp_below_peak.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kStep = kLanes<float>, kRows = kLaneRows;
constexpr int kMostVectors = kVectorRegisters == 32 ? 4 : kHasFma ? 3 : 2;

// sums[i] += the sum over k of a[i * a_row + k * a_step] times row k of b.
template <int Vectors>
OL_INLINE void accumulate(Floats (&sums)[kRows][Vectors], const float* a, int64_t a_row,
                          int64_t a_step, const float* b, int64_t depth) {
  _Pragma("GCC unroll 2") for (; depth > 0; --depth, a += a_step, b += Vectors * kStep) {
    Floats row[Vectors];
    OL_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * kStep);
    OL_UNROLL for (int i = 0; i < kRows; ++i) {
      const Floats factor = splat(a[i * a_row]);
      OL_UNROLL for (int v = 0; v < Vectors; ++v) sums[i][v] = fma(factor, row[v], sums[i][v]);
    }
  }
}

template <int Vectors, class Body>
OL_INLINE void for_each_sum(Floats (&sums)[kRows][Vectors], float* memory, Body body) {
  OL_UNROLL for (int i = 0; i < kRows; ++i) {
    OL_UNROLL for (int v = 0; v < Vectors; ++v)
        body(sums[i][v], memory + (i * Vectors + v) * kStep, v);
  }
}

// Replaces each vector of the block's scores by change(it, key, column).
template <class Change>
OL_INLINE void change_scores(const LaneTile& t, int64_t keys, Change change) {
  const int64_t width = t.width;
  float* row = t.scores;
  for (int64_t key = 0; key < keys; ++key, row += width) {
    for (int64_t j = 0; j < width; j += kStep) store(row + j, change(load(row + j), key, j));
  }
}

[[gnu::noinline]] void adjust_scores(const LaneTile t, const KeyBlock b) {
  const auto masked = [&](Floats score, Floats mask) {
    return mask <= t.replacing ? mask : score + mask;
  };
  if (t.softcap > 0) {
    change_scores(t, b.count,
                  [&](Floats s, int64_t, int64_t) { return tanh(s / t.softcap) * t.softcap; });
  }
  if (b.key_mask) {
    change_scores(t, b.count, [&](Floats s, int64_t key, int64_t) {
      return masked(s, splat(b.key_mask[key]));
    });
  } else if (b.mask) {
    change_scores(t, b.count, [&](Floats s, int64_t key, int64_t j) {
      return masked(s, load(b.mask + key * t.width + j));
    });
  }
  if (!b.hides_some) return;
  change_scores(t, b.count, [&](Floats s, int64_t key, int64_t j) {
    const Ints at = splat<int32_t>(b.first + key);
    s = at >= load(t.first_seen + j) ? s : splat(-kInfinity);
    return at < load(t.end_seen + j) ? s : splat(-kInfinity);
  });
}

// Turns the scores into weights. `fading` is what the earlier blocks now count for.
template <int Vectors>
OL_INLINE void weigh(const LaneTile& t, int64_t keys, Floats (&fading)[Vectors]) {
  constexpr int kWidth = Vectors * kStep;
  float *const scores = t.scores, *const end = scores + keys * kWidth;
  Floats peaks[Vectors], sums[Vectors] = {};
  OL_UNROLL for (int v = 0; v < Vectors; ++v) peaks[v] = load(t.peaks + v * kStep);
  for (const float* row = scores; row < end; row += 2 * kWidth) {
    OL_UNROLL for (int v = 0; v < Vectors; ++v) {
      peaks[v] = max(max(load(row + v * kStep), load(row + kWidth + v * kStep)), peaks[v]);
    }
  }
  OL_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Floats before = load(t.peaks + v * kStep);
    store(t.peaks + v * kStep, peaks[v]);
    peaks[v] = peaks[v] == -kInfinity ? Floats{} : peaks[v];
    fading[v] = exp_below_peak(before - peaks[v]);
  }
  for (float* row = scores; row < end; row += kWidth) {
    OL_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Floats weight = exp_below_peak(load(row + v * kStep) - peaks[v]);
      store(row + v * kStep, weight);
      sums[v] += weight;
    }
  }
  OL_UNROLL for (int v = 0; v < Vectors; ++v) {
    store(t.sums + v * kStep, fma(load(t.sums + v * kStep), fading[v], sums[v]));
  }
}

template <int Vectors>
[[gnu::flatten]] void absorb_vectors(const LaneTile& t, const KeyBlock& b) {
  constexpr int kWidth = Vectors * kStep;
  for (int64_t key = 0; key < b.count; key += kRows) {
    Floats sums[kRows][Vectors] = {};
    accumulate(sums, b.keys + key * t.key_size, t.key_size, 1, t.queries, t.key_size);
    for_each_sum(sums, t.scores + key * kWidth, [](Floats sum, float* at, int) { store(at, sum); });
  }
  adjust_scores(t, b);
  Floats fading[Vectors];
  weigh(t, b.count, fading);
  const float* values = b.values;
  for (int64_t column = 0; column < t.value_size; column += kRows, values += b.values_stride) {
    Floats sums[kRows][Vectors] = {};
    accumulate(sums, values, 1, kRows, t.scores, b.count);
    float* results = t.results + column * kWidth;
    if (!b.is_first) {
      for_each_sum(sums, results,
                   [&](Floats& sum, float* at, int v) { sum = fma(load(at), fading[v], sum); });
    }
    for_each_sum(sums, results, [](Floats sum, float* at, int) { store(at, sum); });
  }
}

template <int Vectors = kMostVectors>
void absorb(const LaneTile& tile, const KeyBlock& block) {
  if constexpr (Vectors > 1) {
    if (tile.width < Vectors * kStep) return absorb<Vectors - 1>(tile, block);
  }
  absorb_vectors<Vectors>(tile, block);
}

void scale_columns(float* matrix, int64_t rows, int64_t width, const float* factors) {
  for (int64_t j = 0; j < width; j += kStep) {
    const Floats factor = load(factors + j);
    for (float* at = matrix + j; at < matrix + rows * width; at += width)
      store(at, load(at) * factor);
  }
}

}  // namespace

const LaneLoops& lane_loops() {
  static constexpr LaneLoops kLoops = {kStep, kMostVectors * kStep, absorb<>, scale_columns};
  return kLoops;
}

}  // namespace onnx_light::OL_ISA
