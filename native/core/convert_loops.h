// The pieces that convert() chains.
#pragma once

#include "core/convert.h"

namespace onnx_light {

using ConvertLoop = void (*)(const void* source, void* target, int64_t count);

// A float of at most eight bits, other than E8M0.
struct TinyFloatFormat {
  int exponent_bits, mantissa_bits, bias;
  uint8_t largest;   // The code of the largest finite value.
  uint8_t overflow;  // What lies beyond it without saturation.
  uint8_t nan;
  bool has_negative_zero;
};

// Null unless the pair has a loop of its own.
OL_SIMD_DECLARE(ConvertLoop find_convert_loop(DType from, DType to));
OL_SIMD_DECLARE(void encode_tiny_floats(const float* source, uint8_t* target, int64_t count,
                                        TinyFloatFormat format, bool saturate));

void tiny_floats_to_float(DType from, const uint8_t* source, float* target, int64_t count);
void float_to_tiny_floats(const float* source, DType to, uint8_t* target, int64_t count, Isa isa,
                          ConvertOptions options);

void parse_strings(const void* source, DType to, void* target, int64_t count,
                   ConvertOptions options);
void format_strings(DType from, const void* source, void* target, int64_t count);

}  // namespace onnx_light
