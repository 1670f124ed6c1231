// The inner loops of the normalisations that subtract a mean and divide by a deviation.
#pragma once

#include "core/isa.h"

namespace onnx_light {

struct Moments {
  double count = 0, mean = 0;
  double squares = 0;  // The sum of the squared distances from the mean.

  double variance() const { return squares / count; }
  // Becomes the moments of both sets together.
  void merge(const Moments& other);
};

// Rows that are each normalised on their own, as LayerNormalization and RMSNormalization do.
template <class T>
struct Layers {
  // A value for each element of a row. `row_step` is 0 if all rows share them.
  struct Weights {
    const T* values = nullptr;
    int64_t row_step = 0;
  };

  const T* x;
  T* y;
  int64_t length;
  Weights scale, bias;  // The bias may be null.
  T epsilon;
  bool subtract_mean;
  bool streams;  // Rows of `y` are whole cache lines, and are written past the caches.
  T *means = nullptr, *inverse_deviations = nullptr;  // One for each row; both null, or neither.
};

// In all of them `y` may be `x`.
template <class T>
struct StandardizeLoops {
  Moments (*moments)(const T* x, int64_t count);
  // sum = a + b + bias, which may be null. `sum` may be `a` or `b`.
  void (*add)(const T* a, const T* b, const T* bias, T* sum, int64_t count);
  void (*layers)(const Layers<T>& layers, int64_t first_row, int64_t end_row);
  // y = (x - mean) * factor + offset, with one value of each, or with one for each element.
  void (*rescale)(const T* x, T* y, int64_t count, T mean, T factor, T offset);
  void (*rescale_each)(const T* x, T* y, int64_t count, const T* mean, const T* factor,
                       const T* offset);
};

// For float and double.
template <class T>
StandardizeLoops<T> standardize_loops(Isa isa);
template <>
StandardizeLoops<float> standardize_loops(Isa isa);
template <>
StandardizeLoops<double> standardize_loops(Isa isa);

}  // namespace onnx_light
