#include "kernels/normalization/standardize_loops.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(StandardizeLoops<float> float_standardize_loops());
}

namespace onnx_light::OL_ISA {
namespace {

template <class T>
OL_INLINE Vec<T> sum_of(const T* x, int64_t count) {
  return sum_vectors<T>(count, [x](int64_t i, auto... tail) { return load_some(x + i, tail...); });
}

// Sums of the distances from an estimate of the mean, and of their squares. The first measures the
// estimate's rounding error, so that a large mean does not spoil a small variance.
template <class T>
struct Distances {
  Vec<T> sum, squares;
};

// This pass finds its elements in the cache, so it fetches those that lie `ahead`.
template <class T>
OL_INLINE Distances<T> distances_from(T estimate, const T* x, int64_t count, int64_t ahead) {
  Vec<T> sum = {}, other_sum = {};
  const Vec<T> squares = sum_vectors<T>(count, [&](int64_t i, auto... tail) {
    __builtin_prefetch(x + ahead + i);
    const Vec<T> distance = load_or(x + i, estimate, tail...) - estimate, next = sum + distance;
    sum = other_sum, other_sum = next;  // Two chains of additions, taking turns.
    return distance * distance;
  });
  return {sum + other_sum, squares};
}

template <class T>
[[gnu::flatten]] Moments moments(const T* x, int64_t count) {
  Moments total;
  for (int64_t first = 0; first < count; first += kSumBlock) {
    const int64_t size = at_most(count - first, kSumBlock);
    const T estimate = reduce_add(sum_of(x + first, size)) / size;
    const Distances<T> distances = distances_from(estimate, x + first, size, size);
    const double excess = reduce_add(distances.sum), error = excess == excess ? excess / size : 0;
    const double squares = reduce_add(distances.squares) - excess * error;
    const Moments block = {double(size), estimate + error, squares < 0 ? 0 : squares};
    first ? total.merge(block) : void(total = block);
  }
  return total;
}

template <class T>
OL_INLINE void finish_row(const Layers<T>& job, int64_t row, T mean, T inverse_deviation) {
  const int64_t length = job.length;
  const T* x = job.x + row * length;
  T* y = job.y + row * length;
  const T* scale = job.scale.values + row * job.scale.row_step;
  const T* bias = job.bias.values ? job.bias.values + row * job.bias.row_step : nullptr;
  const bool streams = job.streams;
  for_each_vector<T>(length, [&](int64_t i, auto... count) {
    const Vec<T> standard = (load_some(x + i, count...) - mean) * inverse_deviation;
    const Vec<T> weight = load_some(scale + i, count...);
    const Vec<T> result =
        bias ? fma(standard, weight, load_some(bias + i, count...)) : standard * weight;
    streams ? stream(y + i, result) : store_some(y + i, result, count...);
  });
}

// Lane r is about row r of a batch.
template <class T>
struct RowStatistics {
  Vec<T> mean, variance;
};

template <class T>
OL_INLINE RowStatistics<T> about_the_mean(const T* x, int64_t rows, int64_t length) {
  RowBatch<T> sums, squares;
  for (int64_t r = 0; r < rows; ++r) sums.rows[r] = sum_of(x + r * length, length);
  const Vec<T> estimate = sums.totals(rows, kAdd) / T(length);
  for (int64_t r = 0; r < rows; ++r) {
    const Distances<T> row = distances_from(estimate[r], x + r * length, length, rows * length);
    sums.rows[r] = row.sum, squares.rows[r] = row.squares;
  }
  const Vec<T> error = sums.totals(rows, kAdd) / T(length);
  const Vec<T> variance = squares.totals(rows, kAdd) / T(length) - error * error;
  return {error == error ? estimate + error : estimate, max(Vec<T>{}, variance)};
}

template <class T>
OL_INLINE RowStatistics<T> about_zero(const T* x, int64_t rows, int64_t length) {
  RowBatch<T> squares;
  for (int64_t r = 0; r < rows; ++r, x += length) {
    squares.rows[r] = sum_vectors<T>(length, [=](int64_t i, auto... count) {
      __builtin_prefetch(x + rows * length + i);
      const Vec<T> v = load_some(x + i, count...);
      return v * v;
    });
  }
  return {Vec<T>{}, squares.totals(rows, kAdd) / T(length)};
}

template <class T>
[[gnu::flatten]] void layers(const Layers<T>& job, int64_t first_row, int64_t end_row) {
  const int64_t length = job.length, batch = RowBatch<T>::size_for(length);
  for (int64_t first = first_row; first < end_row; first += batch) {
    const int64_t rows = at_most(end_row - first, batch);
    const T* x = job.x + first * length;
    const auto [mean, variance] =
        job.subtract_mean ? about_the_mean(x, rows, length) : about_zero(x, rows, length);
    const Vec<T> inverse_deviation = 1 / sqrt(variance + job.epsilon);
    for (int64_t r = 0; r < rows; ++r) finish_row(job, first + r, mean[r], inverse_deviation[r]);
    if (!job.means) continue;
    store_partial(job.means + first, mean, rows);
    store_partial(job.inverse_deviations + first, inverse_deviation, rows);
  }
  if (job.streams) finish_streaming();
}

template <class T>
[[gnu::flatten]] void rescale(const T* x, T* y, int64_t count, T mean, T factor, T offset) {
  const auto apply = [=](Vec<T> v) { return fma(v - mean, splat(factor), splat(offset)); };
  if (count < kLanes<T>) return store_partial(y, apply(load_partial(x, count)), count);
  // The last vector overlaps the one before. It is read first, in case `y` is `x`.
  const int64_t last = count - kLanes<T>;
  const Vec<T> tail = apply(load(x + last));
#pragma GCC unroll 2
  for (int64_t i = 0; i < last; i += kLanes<T>) store(y + i, apply(load(x + i)));
  store(y + last, tail);
}

template <class T>
[[gnu::flatten]] void rescale_each(const T* x, T* y, int64_t count, const T* mean, const T* factor,
                                   const T* offset) {
  for_each_vector<T>(count, [=](int64_t i, auto... tail) {
    const auto at = [=](const T* values) { return load_some(values + i, tail...); };
    store_some(y + i, fma(at(x) - at(mean), at(factor), at(offset)), tail...);
  });
}

template <class T>
[[gnu::flatten]] void add(const T* a, const T* b, const T* bias, T* sum, int64_t count) {
  for_each_vector<T>(count, [=](int64_t i, auto... tail) {
    const Vec<T> both = load_some(a + i, tail...) + load_some(b + i, tail...);
    store_some(sum + i, bias ? both + load_some(bias + i, tail...) : both, tail...);
  });
}

template <class T>
StandardizeLoops<T> loops_of() {
  return {moments<T>, add<T>, layers<T>, rescale<T>, rescale_each<T>};
}

}  // namespace

StandardizeLoops<float> float_standardize_loops() { return loops_of<float>(); }

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
namespace onnx_light {

void Moments::merge(const Moments& other) {
  const double distance = other.mean - mean, share = other.count / (count + other.count);
  squares += other.squares + distance * (distance * (count * share));
  mean = __builtin_isfinite(distance) ? mean + distance * share : mean + other.mean;
  count += other.count;
}

template <>
StandardizeLoops<float> standardize_loops(Isa isa) {
  return OL_SIMD(isa, float_standardize_loops)();
}

template <>
StandardizeLoops<double> standardize_loops(Isa) {
  return baseline::loops_of<double>();
}

}  // namespace onnx_light
#endif
