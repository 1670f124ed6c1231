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

// For -126 <= x <= 0, to within two units in the last place. Cheaper than exp.
OL_INLINE Floats rough_exp2(Floats x) {
  constexpr float kRounder = 0x1.8p23f + 127;  // With the exponent's bias, one shift makes 2^n.
  const Floats shifted = x + kRounder, r = x - (shifted - kRounder);
  return polynomial(r, 1.0f, 0.693147f, 0.24022245f, 0.05550708f, 0.009671361f, 0.0013270897f) *
         bit_cast<Floats>(bit_cast<Vec<uint32_t>>(shifted) << 23);
}

// 1 / (1 + e^-x), with both sides scaled so that e^-x is finite wherever the result is not zero.
OL_INLINE Floats sigmoid(Floats x) {
  constexpr float kScale = 0x1p-24f, kRounder = 0x1.8p23f + 127 - 24;
  x = min(splat(60.0f), max(splat(-105.3f), x));
  const Floats shifted = fma(x, splat(-0x1.715476p0f), splat(kRounder)), n = shifted - kRounder;
  const Floats r = fma(n, splat(-0x1.7f7d1cp-20f), fma(n, splat(-0x1.62e4p-1f), -x));
  const Floats e_r =
      polynomial(r, 1.0f, 0.999999702f, 0.499991506f, 0.166676357f, 0.0418979302f, 0.00829031505f);
  return kScale / fma(e_r, bit_cast<Floats>(bit_cast<Vec<uint32_t>>(shifted) << 23), splat(kScale));
}

// x P(x^2) / Q(x^2), a minimax fit. Past 9 only the factor x grows, and drives it to the clamp.
OL_INLINE Floats tanh(Floats x) {
  const Floats s = min(splat(81.0f), x * x);
  const Floats p =
      polynomial(s, 1.0f, 0.133839801f, 0.00349899614f, 2.0661264e-05f, 1.34198244e-08f);
  const Floats q =
      polynomial(s, 1.0f, 0.46717301f, 0.0258902069f, 0.000329103845f, 7.80473044e-07f);
  return min(splat(1.0f), max(splat(-1.0f), x * p / q));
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

// Far out it is 1 - erfc, because models compute 1 + erf(x), which magnifies any error near -1.
OL_INLINE Floats erf(Floats x) {
  const Floats a = min(splat(4.0f), abs(x));
  const Floats ratio_less_one = polynomial(a * a, 0.12837912f, -0.37612325f, 0.11280175f,
                                           -0.026711227f, 0.004917484f, -0.00056312163f);
  const Floats log2_erfc = polynomial(a - 1.0f, -2.6684167f, -3.8072214f, -1.2164017f,
                                      -0.059698775f, 0.013946043f, -0.002376722f, 0.0001954792f);
  return copy_sign(a < 1.0f ? fma(a, ratio_less_one, a) : 1.0f - rough_exp2(log2_erfc), x);
}

// x times the normal distribution, from the smaller tail so that nothing cancels for negative x.
OL_INLINE Floats gelu(Floats x) {
  constexpr float kLastFitted = 6.5f;  // The tail beyond is below 5e-11.
  const Floats a = min(splat(kLastFitted), abs(x));
  const Floats log2_tail =
      polynomial(a, -1.0f, -1.1511093f, -0.45916772f, -0.052625358f, 0.0072494578f, -0.0002708427f,
                 -0.00013897772f, 3.320289e-05f, -3.2530486e-06f, 1.2413838e-07f);
  const Floats tail = a >= kLastFitted ? Floats{} : rough_exp2(log2_tail);
  return x * (x < 0 ? tail : 1.0f - tail);
}

}  // namespace onnx_light::OL_ISA
