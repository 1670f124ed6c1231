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

OL_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp(-abs(x));
  return (x < 0 ? e : splat(1.0f)) / (1.0f + e);
}

OL_INLINE Floats tanh(Floats x) {
  const auto [n, expm1_r] = reduce_exponent(2.0f * min(splat(10.0f), abs(x)));
  const Floats scale = power_of_two(n), e = fma(expm1_r, scale, scale - 1.0f);
  return copy_sign(e / (e + 2.0f), x);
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
  const Floats a = min(splat(4.0f), abs(x));
  const Floats near_zero = fma(a,
                               polynomial(a * a, 0.12837915f, -0.376125f, 0.11281878f, -0.02676862f,
                                          0.004995919f, -0.000600415f),
                               a);
  const Floats far =
      1.0f - exp_nonpositive(fma(a,
                                 polynomial(a, -0.12851077f, -0.63573086f, -0.10524479f,
                                            0.022878723f, -0.0032113623f, 0.00021353953f),
                                 -a));
  return copy_sign(a < 0.92f ? near_zero : far, x);
}

}  // namespace onnx_light::OL_ISA
