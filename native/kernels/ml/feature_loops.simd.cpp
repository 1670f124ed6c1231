#include "kernels/ml/feature_loops.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int64_t kWidth = kLanes<float>;

OL_INLINE float largest_of(const float* row, int64_t width) {
  Floats largest = splat(-kInfinity);
  for_each_vector<float>(width, [&](int64_t i, auto... n) {
    largest = max(largest, load_or(row + i, -kInfinity, n...));
  });
  return reduce_max(largest);
}

float whole_power(float base, int exponent) {
  float result = 1;
  for (; exponent; exponent /= 2, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

}  // namespace

// Each pass goes over all rows: a load that follows a partial store to its line would wait for it.
void softmax_scores(float* scores, int64_t rows, int64_t columns) {
  constexpr int64_t kRows = 64;
  float each[kRows];
  for (; rows > 0; rows -= kRows, scores += kRows * columns) {
    const int64_t count = rows < kRows ? rows : kRows;
    for (int64_t r = 0; r < count; ++r) each[r] = largest_of(scores + r * columns, columns);
    for (int64_t r = 0; r < count; ++r) {
      for (int64_t c = 0; c < columns; ++c) scores[r * columns + c] -= each[r];
    }
    transform(scores, scores, count * columns, [](Floats v) { return exp_nonpositive(v); });
    for (int64_t r = 0; r < count; ++r) {
      Floats sum = {};
      for_each_vector<float>(
          columns, [&](int64_t i, auto... n) { sum += load_some(scores + r * columns + i, n...); });
      each[r] = 1 / reduce_add(sum);
    }
    for (int64_t r = 0; r < count; ++r) {
      for (int64_t c = 0; c < columns; ++c) scores[r * columns + c] *= each[r];
    }
  }
}

void logistic_scores(float* scores, int64_t count) {
  transform(scores, scores, count, [](Floats v) { return sigmoid(v); });
}

void scale_rows(const float* x, int64_t rows, int64_t width, const float* offsets,
                const float* scales, float* y) {
  for (int64_t r = 0; r < rows; ++r, x += width, y += width) {
    for_each_vector<float>(width, [&](int64_t i, auto... n) {
      const Floats centred = load_floats(x + i, n...) - load_floats(offsets + i, n...);
      store_floats(y + i, centred * load_floats(scales + i, n...), n...);
    });
  }
}

void normalize_rows(const float* x, int64_t rows, int64_t width, Norm norm, float* y) {
  for (int64_t r = 0; r < rows; ++r, x += width, y += width) {
    Floats sum = {};
    for_each_vector<float>(norm == Norm::Max ? 0 : width, [&](int64_t i, auto... n) {
      const Floats v = load_floats(x + i, n...);
      sum += norm == Norm::L1 ? abs(v) : v * v;
    });
    float size = norm == Norm::Max ? largest_of(x, width) : reduce_add(sum);
    size = size == 0 ? 1 : norm == Norm::L2 ? __builtin_sqrtf(size) : size;
    for_each_vector<float>(width, [&](int64_t i, auto... n) {
      store_floats(y + i, load_floats(x + i, n...) / size, n...);
    });
  }
}

void svm_kernel_values(const SvmKernel& kernel, const float* x, int64_t width, const float* panels,
                       int64_t count, float* values) {
  using Kind = SvmKernel::Kind;
  constexpr int kSums = 4;
  for (int64_t first = 0; first < count * kPanelVectors; first += kSums * kWidth) {
    const float* column =
        panels + first / kPanelVectors * kPanelVectors * width + first % kPanelVectors;
    Floats sums[kSums] = {};
    // Distances are summed from differences: |x|² - 2 x·v + |v|² would cancel for near points.
    for (int64_t f = 0; kernel.kind == Kind::Radial && f < width; ++f) {
      for (int s = 0; s < kSums; ++s) {
        const Floats apart = load(column + f * kPanelVectors + s * kWidth) - x[f];
        sums[s] += apart * apart;
      }
    }
    for (int64_t f = 0; kernel.kind != Kind::Radial && f < width; ++f) {
      for (int s = 0; s < kSums; ++s)
        sums[s] += load(column + f * kPanelVectors + s * kWidth) * x[f];
    }
    for (int s = 0; s < kSums; ++s) store(values + first + s * kWidth, sums[s]);
  }
  if (kernel.kind == Kind::Linear) return;
  transform(values, values, count * kPanelVectors, [&](Floats sum) {
    if (kernel.kind == Kind::Radial) return exp(sum * -kernel.gamma);
    sum = sum * kernel.gamma + kernel.offset;
    return kernel.kind == Kind::Sigmoid ? tanh(sum) : sum;
  });
  if (kernel.kind != Kind::Polynomial) return;
  const bool is_whole =
      kernel.degree >= 0 && kernel.degree <= 64 && kernel.degree == int(kernel.degree);
  for (float* v = values; v < values + count * kPanelVectors; ++v) {
    *v = is_whole ? whole_power(*v, kernel.degree) : __builtin_powf(*v, kernel.degree);
  }
}

float weighted_sum(const float* weights, const float* values, int64_t count) {
  Floats sum = {};
  for_each_vector<float>(count, [&](int64_t i, auto... n) {
    sum += load_floats(weights + i, n...) * load_floats(values + i, n...);
  });
  return reduce_add(sum);
}

}  // namespace onnx_light::OL_ISA
