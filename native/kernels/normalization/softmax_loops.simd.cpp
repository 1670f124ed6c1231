#include "kernels/normalization/softmax_loops.h"

#include "kernels/normalization/softmax.h"
#include "kernels/reduction/lanes.h"
#include "simd/math.h"

namespace onnx_light::OL_ISA {
namespace {

template <class Combine>
OL_INLINE float row_peak(const float* x, int64_t length, Combine combine) {
  const auto at = [x](int64_t i, auto... count) { return load_or(x + i, -kInfinity, count...); };
  return reduce(fold_vectors(length, splat(-kInfinity), at, combine), combine);
}

// Sums what keep(i, exp(x - peak), x == peak, count...) returns. The exponentials keep the core
// busy while memory is idle, so they fetch the row that follows.
template <class Keep>
OL_INLINE float sum_exponentials(const float* x, int64_t length, float peak, Keep keep) {
  return sum_vectors<float>(length, [&](int64_t i, auto... count) {
    __builtin_prefetch(x + length + i);
    const Floats below = load_or(x + i, -kInfinity, count...) - peak;
    return keep(i, exp_nonpositive(below), below == 0, count...);
  });
}

// The peak's own 1 stays out of the sum, or it would round away the small terms of a confident row.
[[gnu::flatten]] void log_rows(bool each_element, const float* x, int64_t rows, int64_t length,
                               float* y) {
  for (int64_t row = 0; row < rows; ++row, x += length) {
    const float peak = row_peak(x, length, kMaxOrNan);
    Ints peaks = {};
    const float rest =
        sum_exponentials(x, length, peak, [&](int64_t i, Floats e, Ints is_peak, auto...) {
          if (each_element) __builtin_prefetch(y + i, 1);
          peaks -= is_peak;
          return is_peak ? Floats{} : e;
        });
    const float log_sum = log_one_plus(splat(rest + (reduce_add(peaks) - 1)))[0];
    if (each_element) {
      transform(x, y, length, [=](Floats v) { return (v - peak) - log_sum; });
      y += length;
    } else {
      *y++ = __builtin_isfinite(peak) ? peak + log_sum : peak;
    }
  }
}

// One value for each column of a tile.
struct ColumnValues {
  Floats vectors[kTileWidth / kLanes<float>];

  Floats& operator[](uint64_t column) { return vectors[column / kLanes<float>]; }
};

}  // namespace

[[gnu::flatten]] float softmax_row(const float* x, float* y, int64_t length) {
  const float peak = row_peak(x, length, kMax);
  Floats tail = {};  // Loading it back from a partial store would stall.
  const float sum =
      sum_exponentials(x, length, peak, [&](int64_t i, Floats e, Ints, auto... count) {
        sizeof...(count) ? void(tail = e) : store(y + i, e);
        return e;
      });
  const float factor = 1 / sum;
  for_each_vector<float>(length, [&](int64_t i, auto... count) {
    store_some(y + i, (sizeof...(count) ? tail : load(y + i)) * factor, count...);
  });
  return peak;
}

void exponential_rows(Exponentials kind, const float* x, int64_t rows, int64_t length, float* y) {
  if (kind != Exponentials::Softmax) {
    return log_rows(kind == Exponentials::LogSoftmax, x, rows, length, y);
  }
  for (int64_t row = 0; row < rows; ++row) softmax_row(x + row * length, y + row * length, length);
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
      const Floats below = load_some(x + i, count...) - peak[c], e = exp_nonpositive(below);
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
      store_some(y + c, abs(peak[c]) < kInfinity ? peak[c] + sum[c] : peak[c], count...);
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
