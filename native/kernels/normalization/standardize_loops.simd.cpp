#include "kernels/normalization/standardize_loops.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(StandardizeLoops<float> float_standardize_loops());
}

namespace onnx_light::OL_ISA {
namespace {

// Two passes over a block that stays in the first-level cache. The second also measures the
// rounding error of the first, so a large mean does not spoil a small variance. It fetches the
// next block meanwhile.
template <class T>
OL_INLINE Moments block_moments(const T* x, int64_t count) {
  const T share = T(1) / count;
  const auto at = [x](int64_t i, auto... tail) { return load_some(x + i, tail...); };
  const T estimate = reduce_add(fold_vectors(count, Vec<T>{}, at, kAdd)) * share;
  Vec<T> drift = {}, other_drift = {};
  const auto square = [&](int64_t i, auto... tail) {
    __builtin_prefetch(x + count + i);
    const Vec<T> distance = load_or(x + i, estimate, tail...) - estimate;
    const Vec<T> next = drift + distance;
    drift = other_drift, other_drift = next;  // Two chains of additions, taking turns.
    return distance * distance;
  };
  const T squares = reduce_add(fold_vectors(count, Vec<T>{}, square, kAdd));
  const T excess = reduce_add(drift + other_drift);
  if (excess != excess) return {double(count), estimate, squares};  // Keeps an infinite mean.
  const double correction = excess * share, corrected = squares - excess * correction;
  return {double(count), estimate + correction, corrected < 0 ? 0 : corrected};
}

template <class T>
[[gnu::flatten]] Moments moments(const T* x, int64_t count) {
  Moments total;
  for (int64_t first = 0; first < count; first += kSumBlock) {
    const Moments block = block_moments(x + first, at_most(count - first, kSumBlock));
    first ? total.merge(block) : void(total = block);
  }
  return total;
}

template <class T>
OL_INLINE Moments moments_about_zero(const T* x, int64_t count) {
  return {double(count), 0, sum_vectors<T>(count, [x](int64_t i, auto... tail) {
            const Vec<T> v = load_some(x + i, tail...);
            return v * v;
          })};
}

template <class T>
OL_INLINE void finish_row(const Layers<T>& job, int64_t row, T mean, T inverse_deviation) {
  const int64_t length = job.length;
  const T* x = job.x + row * length;
  T* y = job.y + row * length;
  const T* scale = job.scale.values + row * job.scale.row_step;
  const T* bias = job.bias.values ? job.bias.values + row * job.bias.row_step : nullptr;
  for_each_vector<T>(length, [&](int64_t i, auto... count) {
    const Vec<T> standard = (load_some(x + i, count...) - mean) * inverse_deviation;
    const Vec<T> weight = load_some(scale + i, count...);
    store_some(y + i,
               bias ? fma(standard, weight, load_some(bias + i, count...)) : standard * weight,
               count...);
  });
}

template <class T>
[[gnu::flatten]] void layers(const Layers<T>& job, int64_t first_row, int64_t end_row) {
  // A short row is one long chain of latencies. The chains of a batch overlap.
  constexpr int64_t kBatch = 16;
  const int64_t length = job.length, batch = length <= 256 ? kBatch : 1;
  for (int64_t first = first_row; first < end_row; first += batch) {
    const int64_t rows = at_most(end_row - first, batch);
    T mean[kBatch], inverse_deviation[kBatch];
    for (int64_t i = 0; i < rows; ++i) {
      const T* x = job.x + (first + i) * length;
      const Moments row = job.subtract_mean ? moments(x, length) : moments_about_zero(x, length);
      mean[i] = length ? row.mean : __builtin_nan("");
      inverse_deviation[i] = 1 / __builtin_sqrt(row.variance() + job.epsilon);
    }
    for (int64_t i = 0; i < rows; ++i) {
      finish_row(job, first + i, mean[i], inverse_deviation[i]);
      if (!job.means) continue;
      job.means[first + i] = mean[i];
      job.inverse_deviations[first + i] = inverse_deviation[i];
    }
  }
}

template <class T>
[[gnu::flatten]] void rescale(const T* x, T* y, int64_t count, T mean, T factor, T offset) {
  transform(x, y, count, [=](Vec<T> v) { return fma(v - mean, splat(factor), splat(offset)); });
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
StandardizeLoops<T> loops_of() {
  return {moments<T>, layers<T>, rescale<T>, rescale_each<T>};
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
