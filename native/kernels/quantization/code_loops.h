// The loops of elementwise operators and pooling on 8-bit codes.
#pragma once

#include "kernels/quantization/byte_loops.h"

namespace onnx_light {

// A step is 1, or 0 for one value that is repeated. `zero` is as the flipped bytes have it.
struct CodeRun {
  const uint8_t* data;
  int64_t step;
  uint8_t flip;
  int32_t zero;
};

OL_SIMD_DECLARE(void add_code_runs(CodeRun own, CodeRun other, const CodeSum& how, uint8_t* y,
                                   int64_t count));
OL_SIMD_DECLARE(void multiply_code_runs(CodeRun a, CodeRun b, float factor, Rounding8 rounding,
                                        uint8_t* y, int64_t count));
OL_SIMD_DECLARE(void round_to_codes(const float* x, float divisor, Rounding8 rounding, uint8_t* y,
                                    int64_t count));
OL_SIMD_DECLARE(void look_up_codes(const uint8_t* x, const uint8_t* table, uint8_t* y,
                                   int64_t count));
OL_SIMD_DECLARE(void select_codes(const uint8_t* condition, const uint8_t* chosen,
                                  const uint8_t* otherwise, uint8_t* y, int64_t count));

// Output i pools the runs of `channels` bytes that start at x + corners[i] + taps[t].
struct CodeWindows {
  const uint8_t* x;
  const int64_t *corners, *taps;
  int64_t outputs, tap_count, channels;
  uint8_t flip;
};

OL_SIMD_DECLARE(void pool_largest_codes(const CodeWindows& windows, uint8_t* y));
// y = round((sum - tap_count * zero) * factors[i])
OL_SIMD_DECLARE(void pool_mean_codes(const CodeWindows& windows, int32_t zero, const float* factors,
                                     Rounding8 rounding, uint8_t* y));

}  // namespace onnx_light
