#include "kernels/quantization/linear_loops.h"

#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

// Adding it rounds to the nearest even integer, and leaves that integer in the sum's low bits.
constexpr float kRounder = 0x1.8p23f;

template <class In, class Out, class Function>
OL_INLINE void map_scaled(const In* __restrict x, Scaling scaling, Out* __restrict y, int64_t count,
                          Function function) {
  if (scaling.period == 1) {
    for (int64_t i = 0; i < count; ++i) y[i] = function(x[i], scaling.scale[i], scaling.zero[i]);
    return;
  }
  for (int64_t first = 0; first < count; first += scaling.period) {
    const float scale = *scaling.scale++, zero = *scaling.zero++;
    const int64_t end = count - first < scaling.period ? count : first + scaling.period;
    for (int64_t i = first; i < end; ++i) y[i] = function(x[i], scale, zero);
  }
}

template <class Out>
void quantize_as(const float* x, Scaling scaling, int bits, bool is_signed, Out* y, int64_t count) {
  const Out mask = (1 << bits) - 1;
  const float lowest = kRounder - (is_signed ? 1 << (bits - 1) : 0), highest = lowest + mask;
  map_scaled(x, scaling, y, count, [=](float value, float scale, float zero) {
    float rounded = value / scale + kRounder + zero;
    rounded = rounded > lowest ? rounded : lowest;
    rounded = rounded < highest ? rounded : highest;
    return static_cast<Out>(bit_cast<uint32_t>(rounded) & mask);
  });
}

}  // namespace

void quantize(const float* x, Scaling scaling, DType type, void* y, int64_t count) {
  const int bits = bit_width(type);
  const bool is_signed = (kSigned | DType::Int4 | DType::Int2).contains(type);
  if (bits > 8) return quantize_as(x, scaling, bits, is_signed, static_cast<uint16_t*>(y), count);
  quantize_as(x, scaling, bits, is_signed, static_cast<uint8_t*>(y), count);
}

void divide_by_scale(const float* x, Scaling scaling, float* y, int64_t count) {
  map_scaled(x, scaling, y, count, [](float value, float scale, float) { return value / scale; });
}

void add_zero_point(const float* x, Scaling scaling, float* y, int64_t count) {
  // Unlike adding a zero, subtracting one keeps -0.
  map_scaled(x, scaling, y, count,
             [](float value, float, float zero) { return value - (0 - zero); });
}

void dequantize(DType type, const void* x, Scaling scaling, float* y, int64_t count) {
  const auto real = [](float code, float scale, float zero) { return (code - zero) * scale; };
  if (type == DType::UInt8) {
    map_scaled(static_cast<const uint8_t*>(x), scaling, y, count, real);
  } else if (type == DType::Int8) {
    map_scaled(static_cast<const int8_t*>(x), scaling, y, count, real);
  } else {
    map_scaled(static_cast<const float*>(x), scaling, y, count, real);
  }
}

void extend_range(const float* x, int64_t count, float* range) {
  constexpr int kStep = kLanes<float>;
  Floats low = splat(range[0]), high = splat(range[1]), other_low = low, other_high = high;
  int64_t i = 0;
  for (; i + 2 * kStep <= count; i += 2 * kStep) {
    const Floats a = load(x + i), b = load(x + i + kStep);
    low = min(a, low), other_low = min(b, other_low);
    high = max(a, high), other_high = max(b, other_high);
  }
  for (; i < count; ++i) low = min(splat(x[i]), low), high = max(splat(x[i]), high);
  range[0] = reduce_min(min(low, other_low));
  range[1] = reduce_max(max(high, other_high));
}

}  // namespace onnx_light::OL_ISA
