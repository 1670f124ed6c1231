// The floats of eight bits or fewer.
#include <bit>

#include "core/convert_loops.h"

namespace onnx_light {
namespace {

constexpr float kNaN = __builtin_nanf(""), kInfinity = __builtin_inff();

// The formats with no NaN map it to zero.
constexpr TinyFloatFormat format_of(DType type) {
  switch (type) {
    case DType::Float8E4M3FN:
      return {4, 3, 7, 0x7e, 0x7f, 0x7f, true};
    case DType::Float8E4M3FNUZ:
      return {4, 3, 8, 0x7f, 0x80, 0x80, false};
    case DType::Float8E5M2:
      return {5, 2, 15, 0x7b, 0x7c, 0x7e, true};
    case DType::Float8E5M2FNUZ:
      return {5, 2, 16, 0x7f, 0x80, 0x80, false};
    case DType::Float6E2M3:
      return {2, 3, 1, 0x1f, 0x1f, 0x20, true};
    case DType::Float6E3M2:
      return {3, 2, 3, 0x1f, 0x1f, 0x20, true};
    default:
      return {2, 1, 1, 0x7, 0x7, 0x8, true};
  }
}

constexpr float power_of_two(int exponent) {
  return std::bit_cast<float>(exponent > -127 ? (exponent + 127) << 23 : 1 << (149 + exponent));
}

constexpr float decode(DType type, int code) {
  if (type == DType::Float8E8M0) return code == 0xff ? kNaN : power_of_two(code - 127);
  const TinyFloatFormat format = format_of(type);
  const int sign_bit = 1 << (format.exponent_bits + format.mantissa_bits);
  const int magnitude = code & (sign_bit - 1), one = 1 << format.mantissa_bits;
  if (!format.has_negative_zero && code == sign_bit) return kNaN;
  const int exponent = magnitude / one, mantissa = magnitude % one + (exponent ? one : 0);
  float value =
      mantissa * power_of_two((exponent ? exponent : 1) - format.bias - format.mantissa_bits);
  if (magnitude > format.largest) {
    value = type == DType::Float8E5M2 && magnitude == format.overflow ? kInfinity : kNaN;
  }
  return code & sign_bit ? -value : value;
}

struct DecodeTables {
  float values[kDTypeCount][256] = {};

  DecodeTables() {
    for (int type = 0; type < kDTypeCount; ++type) {
      if (!kTinyFloats.contains(DType(type))) continue;
      for (int code = 0; code < 256; ++code) values[type][code] = decode(DType(type), code);
    }
  }
};

uint8_t encode_e8m0(float value, ConvertOptions options) {
  using Rounding = ConvertOptions::Rounding;
  constexpr uint32_t kSmallest = 0x00400000, kLargest = 0x7f000000;  // 2^-127 and 2^127
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (value != value) return 0xff;
  if (magnitude > kLargest) return options.saturate ? 0xfe : 0xff;
  if (magnitude < kSmallest) return options.saturate ? 0 : 0xff;
  const uint32_t exponent = magnitude >> 23;
  const uint32_t fraction = (exponent ? magnitude : magnitude << 1) & 0x7fffff;
  if (options.e8m0_rounding == Rounding::Down) return exponent;
  return exponent + (options.e8m0_rounding == Rounding::Up ? fraction > 0 : fraction >= 0x400000);
}

}  // namespace

void tiny_floats_to_float(DType from, const uint8_t* source, float* target, int64_t count) {
  static const DecodeTables tables;
  const float* table = tables.values[static_cast<int>(from)];
  for (int64_t i = 0; i < count; ++i) target[i] = table[source[i]];
}

void float_to_tiny_floats(const float* source, DType to, uint8_t* target, int64_t count, Isa isa,
                          ConvertOptions options) {
  if (to == DType::Float8E8M0) {
    for (int64_t i = 0; i < count; ++i) target[i] = encode_e8m0(source[i], options);
  } else {
    OL_SIMD(isa, encode_tiny_floats)(source, target, count, format_of(to), options.saturate);
  }
}

}  // namespace onnx_light
