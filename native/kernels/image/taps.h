// Interpolation as weighted sums of listed elements: the inner loops of the image operators.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"

namespace onnx_light {

// Each of `points` results is a sum of `count` taps. Tap t of point p is at index t * stride + p of
// both arrays. A tap of weight 0 adds nothing, whatever it reads, but its offset must be valid.
template <class T>
struct Taps {
  const int32_t* offsets;
  const T* weights;
  int64_t count, points, stride;
};

template <class T>
struct TapLoops {
  // y[p] = sum of weight * x[offset], where `x` has `size` elements.
  void (*gather)(const T* x, int64_t size, Taps<T> taps, T* y);
  // y[p * width + c] = sum of weight * x[offset * width + c], for c below `width`.
  void (*blend)(const T* x, int64_t width, Taps<T> taps, T* y);
};

// For float and double.
template <class T>
TapLoops<T> tap_loops(Isa isa);
template <>
TapLoops<float> tap_loops(Isa isa);
template <>
TapLoops<double> tap_loops(Isa isa);

// y[p] = x[offsets[p]] for any type, where `x` has `size` elements.
void pick_elements(Isa isa, DType type, const void* x, int64_t size, const int32_t* offsets,
                   int64_t points, void* y);

// Raises Unsupported unless offsets into so many items fit in 32 bits.
void require_tap_range(int64_t items);

// FLOAT or DOUBLE, to interpolate numbers of this type in. Other types raise Unsupported.
DType interpolation_type(DType type);

// Keys' cubic convolution kernel, at a distance that is not negative.
template <class T>
T cubic_weight(T distance, T a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

}  // namespace onnx_light
