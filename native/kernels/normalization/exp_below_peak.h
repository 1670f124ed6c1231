// The exponential of Softmax and attention.
#pragma once

#include "simd/math.h"

namespace onnx_light::OL_ISA {

// A quarter faster than exp_nonpositive. With ln 2 in one part its error grows to 2e-9 * |x| / ln
// 2, a twentieth of what rounding x = element - peak has already cost.
OL_INLINE Floats exp_below_peak(Floats x) {
  if constexpr (!kHasFma) return exp_nonpositive(x);
  constexpr float kRounder = 0x1.8p23f + 127;  // Leaves the biased exponent in the low bits.
  x = max(splat(-88.0f), x);
  const Floats shifted = fma(x, splat(0x1.715476p0f), splat(kRounder));
  const Floats r = fma(shifted - kRounder, splat(-0x1.62e43p-1f), x);
  return polynomial(r, 1.0f, 1.0f, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366265f,
                    0.0013870675f) *
         bit_cast<Floats>(bit_cast<Vec<uint32_t>>(shifted) << 23);
}

}  // namespace onnx_light::OL_ISA
