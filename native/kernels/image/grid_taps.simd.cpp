#include "kernels/image/grid_taps.h"

#include "kernels/image/taps.h"
#include "simd/vec.h"

namespace onnx_light {
OL_SIMD_DECLARE(void add_float_axis(const GridRules& rules, const GridAxis<float>& axis,
                                    bool is_first));
}

namespace onnx_light::OL_ISA {
namespace {

using Padding = GridRules::Padding;

// The edges of the image along an axis, in pixels.
template <class T>
struct Extent {
  T last, low, high;

  OL_INLINE static Vec<T> clamp(Vec<T> x, T from, T to) {
    return min(max(x, splat(from)), splat(to));
  }

  OL_INLINE Vec<T> reflect(Vec<T> x) const {
    const T range = high - low;
    Vec<T> phase = abs(x - low);
    phase -= floor(phase / (2 * range)) * (2 * range);
    return clamp(low + min(phase, 2 * range - phase), low, high);
  }

  // Finite, and within a few pixels of the image.
  OL_INLINE Vec<T> bring_near(Vec<T> x, Padding padding) const {
    if (padding == Padding::Zeros) return clamp(x, -3, last + 3);  // Beyond the reach of any tap.
    return (x >= low) & (x <= high)     ? x
           : padding == Padding::Border ? clamp(x, 0, last)
                                        : reflect(x);
  }
};

template <class T>
[[gnu::flatten]] void add_axis(const GridRules rules, const GridAxis<T> axis, bool is_first) {
  using Offsets = Vec<int32_t, kLanes<T>>;
  const T length = axis.length, low = rules.align_corners ? 0 : -0.5;
  const Extent<T> extent = {length - 1, low, length - 1 - low};
  const Offsets last = splat<int32_t, kLanes<T>>(axis.length - 1);
  for (int64_t p = 0; p < axis.points; p += kLanes<T>) {
    const Vec<T> shifted = load(axis.coordinates + p) + 1;
    Vec<T> x = rules.align_corners ? shifted / 2 * extent.last : (shifted * length - 1) / 2;
    x = extent.bring_near(rules.taps == 1 ? round_even(x) : x, rules.padding);
    const Vec<T> first = floor(x) - T(rules.taps == 4);
    for (int tap = rules.taps - 1; tap >= 0; --tap) {
      Vec<T> position = first + T(tap);
      const Vec<T> distance = abs(position - x);
      Vec<T> weight = rules.taps == 4   ? cubic_weight(distance, T(-0.75))
                      : rules.taps == 2 ? 1 - distance
                                        : splat(T(1));
      if (rules.padding == Padding::Zeros)
        weight = (position >= 0) & (position < length) ? weight : Vec<T>{};
      if (rules.padding == Padding::Reflection) position = round_even(extent.reflect(position));
      const Offsets whole = convert_lanes<int32_t>(position);
      const Offsets offset = min(max(whole, Offsets{}), last) * int32_t(axis.stride);
      for (int64_t i = 0; i < axis.earlier_taps; ++i) {
        const int64_t from = i * kGridBlock + p, to = from + tap * axis.earlier_taps * kGridBlock;
        store(axis.offsets + to,
              is_first ? offset : offset + load<int32_t, kLanes<T>>(axis.offsets + from));
        store(axis.weights + to, is_first ? weight : weight * load(axis.weights + from));
      }
    }
  }
}

}  // namespace

void add_float_axis(const GridRules& rules, const GridAxis<float>& axis, bool is_first) {
  add_axis(rules, axis, is_first);
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
namespace onnx_light {

void add_grid_axis(Isa isa, const GridRules& rules, const GridAxis<float>& axis, bool is_first) {
  OL_SIMD(isa, add_float_axis)(rules, axis, is_first);
}

void add_grid_axis(Isa, const GridRules& rules, const GridAxis<double>& axis, bool is_first) {
  baseline::add_axis(rules, axis, is_first);
}

}  // namespace onnx_light
#endif
