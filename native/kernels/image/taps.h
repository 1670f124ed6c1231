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
  // y[r * y_stride + p] = sum of weight * x[r * size + offset], for r below `rows`.
  void (*gather)(const T* x, int64_t rows, int64_t size, Taps<T> taps, T* y, int64_t y_stride);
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

// Writes `copies` rows that hold each of `size` elements twice, for any type of four bytes.
OL_SIMD_DECLARE(void double_words(const float* x, int64_t size, int64_t copies, float* y));

// Raises Unsupported unless offsets into so many items fit in 32 bits.
void require_tap_range(int64_t items);

// FLOAT or DOUBLE, to interpolate numbers of this type in. Other types raise Unsupported.
DType interpolation_type(DType type);

// Keys' cubic convolution kernel, at a distance (or a vector of them) that is not negative.
template <class V, class T>
[[gnu::always_inline]] inline V cubic_weight(V distance, T a) {
  const V near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const V far = a * (distance - 1) * (distance - 2) * (distance - 2);
  return distance <= 1 ? near : distance < 2 ? far : V{};
}

}  // namespace onnx_light
