// Elementary functions on vectors of float. docs/accuracy.md states their error bounds.
#pragma once

#include "simd/vec.h"

namespace onnx_light::OL_ISA {

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kNaN = __builtin_nanf("");

// c0 + c1 x + c2 x^2 + ..., by Horner's rule.
template <class... Rest>
OL_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return fma(polynomial(x, rest...), x, splat(c0));
  }
}

// x = n ln 2 + r, with |r| <= ln 2 / 2.
struct ReducedExponent {
  Ints n;
  Floats expm1_r;
};

OL_INLINE ReducedExponent reduce_exponent(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  const Floats shifted = fma(x, splat(0x1.715476p0f), splat(kRounder)), n = shifted - kRounder;
  // The first part of ln 2 is short enough for its product with n to be exact.
  const Floats r = fma(n, splat(-0x1.7f7d1cp-20f), fma(n, splat(-0x1.62e4p-1f), x));
  const Floats tail =
      polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366265f, 0.0013870675f);
  return {bit_cast<Ints>(shifted) - bit_cast<int32_t>(kRounder), fma(r * r, tail, r)};
}

OL_INLINE Floats power_of_two(Ints n) { return bit_cast<Floats>((n + 127) << 23); }

OL_INLINE Floats exp(Floats x) {
  const auto [n, expm1_r] = reduce_exponent(min(splat(89.0f), max(splat(-104.0f), x)));
  // In two factors, so that the result can overflow or be subnormal.
  const Floats first = power_of_two(n >> 1);
  return fma(expm1_r, first, first) * power_of_two(n - (n >> 1));
}

// Faster, for x <= 0 as in Softmax. Results below 1e-38 are flushed to zero; NaN stays NaN.
OL_INLINE Floats exp_nonpositive(Floats x) {
  const auto [n, expm1_r] = reduce_exponent(max(splat(-88.0f), x));
  const Floats scale = power_of_two(n);
  return fma(expm1_r, scale, scale);
}

// 1 / (1 + e^-x), accurate relative to its result. Those below 1e-38 may be flushed to zero.
OL_INLINE Floats sigmoid(Floats x) {
  // With the exponent's bias in the rounder, one shift makes 2^n; 2^128 comes out as infinity.
  constexpr float kRounder = 0x1.8p23f + 127;
  x = min(splat(80.0f), max(splat(-89.0f), x));
  const Floats shifted = fma(x, splat(-0x1.715476p0f), splat(kRounder)), n = shifted - kRounder;
  const Floats r = fma(n, splat(-0x1.7f7d1cp-20f), fma(n, splat(-0x1.62e4p-1f), -x));
  const Floats e_r =
      polynomial(r, 1.0f, 0.999999702f, 0.499991506f, 0.166676357f, 0.0418979302f, 0.00829031505f);
  return 1.0f / fma(e_r, bit_cast<Floats>(bit_cast<Vec<uint32_t>>(shifted) << 23), splat(1.0f));
}

// x P(x^2) / Q(x^2), a minimax fit, for a function that is odd and within rounding of 1 from
// `limit` on.
template <class Numerator, class Denominator>
OL_INLINE Floats saturating_ratio(Floats x, float limit, Numerator p, Denominator q) {
  const Floats s = min(splat(limit * limit), x * x);
  // Past the limit only the factor x grows, which drives the quotient to the clamp.
  const Floats ratio = x * p(s) / q(s);
  return min(splat(1.0f), max(splat(-1.0f), ratio));
}

OL_INLINE Floats tanh(Floats x) {
  return saturating_ratio(
      x, 9.0f,
      [](Floats s) {
        return polynomial(s, 1.0f, 0.133839801f, 0.00349899614f, 2.0661264e-05f, 1.34198244e-08f);
      },
      [](Floats s) {
        return polynomial(s, 1.0f, 0.46717301f, 0.0258902069f, 0.000329103845f, 7.80473044e-07f);
      });
}

// ln(1 + f) + exponent * ln 2, for 1 + f in [2/3, 4/3].
OL_INLINE Floats log_reduced(Floats f, Floats exponent) {
  const Floats tail = polynomial(f, -0.49999937f, 0.333332f, -0.2500775f, 0.20011072f, -0.1641703f,
                                 0.1399717f, -0.15383598f, 0.14020379f);
  return fma(exponent, splat(0x1.62e43p-1f), fma(f * f, tail, f));
}

inline constexpr int32_t kTwoThirdsBits = 0x3f2aaaab;

OL_INLINE Floats log(Floats x) {
  const Ints is_subnormal = x < 0x1p-126f;
  const Ints bits = bit_cast<Ints>(is_subnormal ? x * 0x1p23f : x);
  const Ints exponent = (bits - kTwoThirdsBits) >> 23;
  const Floats result = log_reduced(bit_cast<Floats>(bits - (exponent << 23)) - 1.0f,
                                    convert_lanes<float>(exponent - (is_subnormal & 23)));
  const Floats special = x == 0 ? splat(-kInfinity) : x < 0 ? splat(kNaN) : x;
  return (x > 0) & (x < kInfinity) ? result : special;
}

OL_INLINE Floats erf(Floats x) {
  return saturating_ratio(
      x, 3.92f,
      [](Floats s) {
        return polynomial(s, 1.12837923f, 0.189879745f, 0.0526793376f, 0.00374284806f,
                          0.000284339359f, 2.05388301e-06f);
      },
      [](Floats s) {
        return polynomial(s, 1.0f, 0.501609504f, 0.113891475f, 0.0149240242f, 0.00115693384f,
                          3.81022764e-05f);
      });
}

}  // namespace onnx_light::OL_ISA
