#include "kernels/normalization/softmax_loops.h"

#include "kernels/normalization/exp_below_peak.h"
#include "kernels/normalization/softmax.h"
#include "kernels/reduction/lanes.h"
#include "simd/math.h"

namespace onnx_light::OL_ISA {
namespace {

using Batch = RowBatch<float>;

OL_INLINE Floats log_sum_exp(Floats peak, Floats log_sum) {
  return abs(peak) < kInfinity ? peak + log_sum : peak;
}

template <class Combine>
OL_INLINE Floats row_peaks(const float* x, int64_t rows, int64_t length, Combine combine) {
  Batch peaks;
  for (int64_t r = 0; r < rows; ++r, x += length) {
    const auto at = [x](int64_t i, auto... count) { return load_or(x + i, -kInfinity, count...); };
    peaks.rows[r] = fold_vectors(length, splat(-kInfinity), at, combine);
  }
  return peaks.totals(rows, combine);
}

// Sums what keep(i, exp(x - peak), x == peak, count...) returns. The exponentials keep the core
// busy while memory is idle, so they fetch the elements that lie `ahead`.
template <class Keep>
OL_INLINE Floats sum_exponentials(const float* x, int64_t length, int64_t ahead, float peak,
                                  Keep keep) {
  return sum_vectors<float>(length, [&](int64_t i, auto... count) {
    __builtin_prefetch(x + ahead + i);
    const Floats below = load_or(x + i, -kInfinity, count...) - peak;
    return keep(i, exp_below_peak(below), below == 0, count...);
  });
}

// Returns the maximum of the first row.
[[gnu::flatten, gnu::noinline]] float softmax_batch(const float* x, int64_t rows, int64_t length,
                                                    float* y) {
  const Floats peaks = row_peaks(x, rows, length, kMax);
  Batch sums, tails;  // Loading a tail back from a partial store would stall.
  for (int64_t r = 0; r < rows; ++r) {
    const auto keep = [&, out = y + r * length](int64_t i, Floats e, Ints, auto... count) {
      sizeof...(count) ? void(tails.rows[r] = e) : store(out + i, e);
      return e;
    };
    sums.rows[r] = sum_exponentials(x + r * length, length, rows * length, peaks[r], keep);
  }
  const Floats factors = 1 / sums.totals(rows, kAdd);
  for (int64_t r = 0; r < rows; ++r, y += length) {
    for_each_vector<float>(length, [&, factor = factors[r]](int64_t i, auto... count) {
      store_some(y + i, (sizeof...(count) ? tails.rows[r] : load(y + i)) * factor, count...);
    });
  }
  return peaks[0];
}

// The peak's own 1 stays out of the sum, or it would round away the small terms of a confident row.
[[gnu::flatten]] void logarithm_batch(bool each_element, const float* x, int64_t rows,
                                      int64_t length, float* y) {
  const Floats peaks = row_peaks(x, rows, length, kMaxOrNan);
  Batch sums, ties;
  for (int64_t r = 0; r < rows; ++r) {
    const float* next_written = each_element ? y + r * length : x;
    Ints tied = {};
    const auto keep = [&](int64_t i, Floats e, Ints is_peak, auto...) {
      __builtin_prefetch(next_written + i, 1);
      tied -= is_peak;
      return bit_cast<Floats>(bit_cast<Ints>(e) & ~is_peak);
    };
    sums.rows[r] = sum_exponentials(x + r * length, length, rows * length, peaks[r], keep);
    ties.rows[r] = convert_lanes<float>(tied);
  }
  const Floats logs = log_one_plus(sums.totals(rows, kAdd) + (ties.totals(rows, kAdd) - 1));
  if (!each_element) return store_partial(y, log_sum_exp(peaks, logs), rows);
  for (int64_t r = 0; r < rows; ++r, x += length, y += length) {
    transform(x, y, length,
              [peak = peaks[r], log = logs[r]](Floats v) { return (v - peak) - log; });
  }
}

// One value for each column of a tile.
struct ColumnValues {
  Floats vectors[kTileWidth / kLanes<float>];

  Floats& operator[](uint64_t column) { return vectors[column / kLanes<float>]; }
};

}  // namespace

float softmax_row(const float* x, float* y, int64_t length) {
  return softmax_batch(x, 1, length, y);
}

void exponential_rows(Exponentials kind, const float* x, int64_t rows, int64_t length, float* y) {
  const bool each_element = kind != Exponentials::LogSumExp;
  const int64_t batch = Batch::size_for(length);
  for (int64_t row = 0; row < rows; row += batch) {
    const int64_t taken = at_most(rows - row, batch), at = row * length;
    if (kind == Exponentials::Softmax) {
      softmax_batch(x + at, taken, length, y + at);
    } else {
      logarithm_batch(each_element, x + at, taken, length, y + (each_element ? at : row));
    }
  }
}

[[gnu::flatten]] void exponential_columns(Exponentials kind, const float* x, int64_t length,
                                          int64_t stride, int64_t width, float* y) {
  constexpr int64_t kRowsPerSum = 256;
  ColumnValues peak, sum, recent;
  ColumnValues ties;  // How often the peak occurs, less one; the logarithms keep it out of `sum`.
  const auto each_column = [width](auto body) {
    for (int64_t c = 0; c < width; c += kLanes<float>) body(c);
  };
  const auto each_element = [&](int64_t first_row, int64_t end_row, auto body) {
    for (int64_t row = first_row; row < end_row; ++row) {
      for_each_vector<float>(
          width, [&](int64_t c, auto... count) { body(c, row * stride + c, count...); });
    }
  };

  each_column([&](int64_t c) {
    peak[c] = splat(-kInfinity);
    ties[c] = splat(-1.0f);
    sum[c] = recent[c] = Floats{};
  });
  each_element(0, length, [&](int64_t c, int64_t i, auto... count) {
    peak[c] = max_or_nan(peak[c], load_some(x + i, count...));
  });
  for (int64_t row = 0; row < length; row += kRowsPerSum) {
    each_element(row, at_most(row + kRowsPerSum, length), [&](int64_t c, int64_t i, auto... count) {
      const Floats below = load_some(x + i, count...) - peak[c], e = exp_below_peak(below);
      if (kind == Exponentials::Softmax) {
        recent[c] += e;
        store_some(y + i, e, count...);
      } else {
        recent[c] += below == 0 ? Floats{} : e;
        ties[c] += below == 0 ? e : Floats{};
      }
    });
    each_column([&](int64_t c) { sum[c] += recent[c], recent[c] = Floats{}; });
  }
  each_column([&](int64_t c) {
    sum[c] = kind == Exponentials::Softmax ? 1 / sum[c] : log_one_plus(sum[c] + ties[c]);
  });

  if (kind == Exponentials::LogSumExp) {
    return each_element(0, 1, [&](int64_t c, int64_t, auto... count) {
      store_some(y + c, log_sum_exp(peak[c], sum[c]), count...);
    });
  }
  each_element(0, length, [&](int64_t c, int64_t i, auto... count) {
    store_some(y + i,
               kind == Exponentials::Softmax ? load_some(y + i, count...) * sum[c]
                                             : (load_some(x + i, count...) - peak[c]) - sum[c],
               count...);
  });
}

}  // namespace onnx_light::OL_ISA
