#include "kernels/image/taps.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(TapLoops<float> float_tap_loops());
OL_SIMD_DECLARE(void pick_words(const float* x, int64_t size, const int32_t* offsets,
                                int64_t points, float* y));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

template <class T, int... I>
OL_INLINE Vec<T> fetch_lanes(const T* x, const int32_t* offsets, LaneList<I...>) {
  return Vec<T>{x[offsets[I]]...};
}

// Calls use(r, elements) with the elements at `offsets` of each row r. When an image is enlarged,
// those lie within one vector of the row.
template <int Rows, class T, class Use>
OL_INLINE void fetch(const T* x, int64_t size, const int32_t* offsets, Use use) {
#if OL_VECTOR_BYTES > 16 && !defined(__clang__)
  const int32_t first = at_most(offsets[0], size - kLanes<T>);
  const Ints lanes = load(offsets) - first;
  if (first >= 0 && all((lanes & -kLanes<T>) == 0)) {
    for (int r = 0; r < Rows; ++r) use(r, __builtin_shuffle(load(x + r * size + first), lanes));
    return;
  }
#endif
  for (int r = 0; r < Rows; ++r) use(r, fetch_lanes(x + r * size, offsets, CountUp<kLanes<T>>()));
}

template <int First, int... I>
OL_INLINE Floats each_twice(Floats v, LaneList<I...>) {
  return __builtin_shufflevector(v, v, (First + I / 2)...);
}

// Calls vector(p) for whole vectors, the last of which may overlap the one before. If there are too
// few points for one, it calls scalar(p) for each.
template <class T, class Vector, class Scalar>
OL_INLINE void cover(int64_t points, Vector vector, Scalar scalar) {
  if (points < kLanes<T>) {
#pragma GCC unroll 1
    for (int64_t p = 0; p < points; ++p) scalar(p);
    return;
  }
  for (int64_t p = 0; p < points; p += kLanes<T>) vector(at_most(p, points - kLanes<T>));
}

template <int Rows, class T>
OL_INLINE void gather_rows(const T* x, int64_t size, Taps<T> taps, T* y, int64_t y_stride) {
  const int64_t end = taps.count * taps.stride;
  const auto vector = [=](int64_t p) {
    Vec<T> sums[Rows] = {};
    for (int64_t i = p; i < end; i += taps.stride) {
      const Vec<T> weight = load(taps.weights + i);
      fetch<Rows>(x, size, taps.offsets + i, [&](int r, Vec<T> values) {
        sums[r] = fma(weight, weight != 0 ? values : Vec<T>{}, sums[r]);
      });
    }
    for (int r = 0; r < Rows; ++r) store(y + r * y_stride + p, sums[r]);
  };
  cover<T>(taps.points, vector, [=](int64_t p) {
    T sums[Rows] = {};
    for (int64_t i = p; i < end; i += taps.stride) {
      if (taps.weights[i] == 0) continue;
      for (int r = 0; r < Rows; ++r) sums[r] += taps.weights[i] * x[r * size + taps.offsets[i]];
    }
    for (int r = 0; r < Rows; ++r) y[r * y_stride + p] = sums[r];
  });
}

// Rows share the work of reading the taps; three at a time suits colour images as well.
template <class T>
[[gnu::flatten]] void gather(const T* x, int64_t rows, int64_t size, Taps<T> taps, T* y,
                             int64_t y_stride) {
  int64_t r = 0;
  for (; r + 3 <= rows; r += 3)
    gather_rows<3>(x + r * size, size, taps, y + r * y_stride, y_stride);
  for (; r < rows; ++r) gather_rows<1>(x + r * size, size, taps, y + r * y_stride, y_stride);
}

template <int Vectors, class T, class... Count>
OL_INLINE void blend_columns(const T* x, int64_t width, const Taps<T>& taps, int64_t p, T* y,
                             Count... count) {
  Vec<T> sums[Vectors] = {};
  for (int64_t tap = 0, i = p; tap < taps.count; ++tap, i += taps.stride) {
    if (taps.weights[i] == 0) continue;
    const T* row = x + taps.offsets[i] * width;
    for (int v = 0; v < Vectors; ++v) {
      sums[v] = fma(splat(taps.weights[i]), load_some(row + v * kLanes<T>, count...), sums[v]);
    }
  }
  for (int v = 0; v < Vectors; ++v) store_some(y + v * kLanes<T>, sums[v], count...);
}

template <class T>
[[gnu::flatten]] void blend(const T* x, int64_t width, Taps<T> taps, T* y) {
  constexpr int kVectors = 4;
  const int64_t wide = width - width % (kVectors * kLanes<T>);
  for (int64_t p = 0; p < taps.points; ++p, y += width) {
    for (int64_t c = 0; c < wide; c += kVectors * kLanes<T>) {
      blend_columns<kVectors>(x + c, width, taps, p, y + c);
    }
    for_each_vector<T>(width - wide, [&](int64_t c, auto... count) {
      blend_columns<1>(x + wide + c, width, taps, p, y + wide + c, count...);
    });
  }
}

}  // namespace

TapLoops<float> float_tap_loops() { return {gather<float>, blend<float>}; }

// It only moves bits, so it serves every type of four bytes.
[[gnu::flatten]] void pick_words(const float* x, int64_t size, const int32_t* offsets,
                                 int64_t points, float* y) {
  cover<float>(
      points,
      [=](int64_t p) {
        fetch<1>(x, size, offsets + p, [=](int, Floats words) { store(y + p, words); });
      },
      [=](int64_t p) { y[p] = x[offsets[p]]; });
}

[[gnu::flatten]] void double_words(const float* x, int64_t size, int64_t copies, float* y) {
  constexpr int kHalf = kLanes<float> / 2;
  for (; copies > 0; --copies, y += 2 * size) {
    const auto vector = [=](int64_t p) {
      const Floats words = load(x + p);
      store(y + 2 * p, each_twice<0>(words, CountUp<2 * kHalf>()));
      store(y + 2 * (p + kHalf), each_twice<kHalf>(words, CountUp<2 * kHalf>()));
    };
    cover<float>(size, vector, [=](int64_t p) { y[2 * p] = y[2 * p + 1] = x[p]; });
  }
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/error.h"

namespace onnx_light {

template <>
TapLoops<float> tap_loops(Isa isa) {
  return OL_SIMD(isa, float_tap_loops)();
}

template <>
TapLoops<double> tap_loops(Isa) {
  return {baseline::gather<double>, baseline::blend<double>};
}

void pick_elements(Isa isa, DType type, const void* x, int64_t size, const int32_t* offsets,
                   int64_t points, void* y) {
  const auto pick = [=]<class T>() {
    for (int64_t p = 0; p < points; ++p)
      static_cast<T*>(y)[p] = static_cast<const T*>(x)[offsets[p]];
  };
  if (type == DType::String) return pick.operator()<std::string>();
  if (item_size(type) != 4) return dispatch_by_size(type, pick);
  const auto words = OL_SIMD(isa, pick_words);
  words(static_cast<const float*>(x), size, offsets, points, static_cast<float*>(y));
}

DType interpolation_type(DType type) {
  if (!kNumbers.contains(type)) unsupported("only the nearest mode takes ", type);
  return type == DType::Float || kHalves.contains(type) ? DType::Float : DType::Double;
}

void require_tap_range(int64_t items) {
  if (items > INT32_MAX) unsupported("interpolating among 2^31 positions or more");
}

}  // namespace onnx_light
#endif
