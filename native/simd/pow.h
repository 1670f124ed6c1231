// x^y on vectors of float, with the special values of C's pow.
#pragma once

#include "simd/math.h"

namespace onnx_light::OL_ISA {

using Doubles = Vec<double>;

// (2^exponent * m)^y for m near 1. In doubles, because y magnifies the logarithm's error.
OL_INLINE Doubles scaled_power(Doubles exponent, Doubles m, Doubles y) {
  constexpr double kLn2 = 0.6931471805599453, kRounder = 0x1.8p52 + 1023;
  // ln m = 2 atanh(s), and then e^r, by their Taylor series.
  const Doubles s = (m - 1.0) / (m + 1.0), s2 = s * s, s4 = s2 * s2;
  const Doubles series =
      (1 + s2 * (1 / 3.)) + s4 * ((1 / 5. + s2 * (1 / 7.)) + s4 * (1 / 9. + s2 * (1 / 11.)));
  const Doubles t = min(splat(200.0), max(splat(-200.0), y * (exponent + s * (2 / kLn2) * series)));
  const Doubles shifted = t + kRounder, r = (t - (shifted - kRounder)) * kLn2, r2 = r * r;
  const Doubles e_r =
      (1 + r) + r2 * ((1 / 2. + r * (1 / 6.)) +
                      r2 * ((1 / 24. + r * (1 / 120.)) + r2 * (1 / 720. + r * (1 / 5040.))));
  return e_r * bit_cast<Doubles>(bit_cast<Vec<uint64_t>>(shifted) << 52);
}

OL_INLINE Floats pow(Floats x, Floats y) {
  constexpr int32_t kRootHalfBits = 0x3f3504f3;
  const Floats a = abs(x);
  const Ints is_subnormal = a < 0x1p-126f, bits = bit_cast<Ints>(is_subnormal ? a * 0x1p23f : a);
  const Ints shift = (bits - kRootHalfBits) >> 23;
  const Floats m = bit_cast<Floats>(bits - (shift << 23));
  Floats exponent = convert_lanes<float>(shift - (is_subnormal & 23));
  exponent = a == 0 ? splat(-kInfinity) : a < kInfinity ? exponent : a;

  const auto e = convert_lanes<double>(exponent), wide_m = convert_lanes<double>(m),
             wide_y = convert_lanes<double>(y);
  Floats result = convert_lanes<float>(
      concatenate(scaled_power(low_half(e), low_half(wide_m), low_half(wide_y)),
                  scaled_power(high_half(e), high_half(wide_m), high_half(wide_y))));
  result = (y == 0) | (a == 1) ? splat(1.0f) : result;
  if (!any(bit_cast<Ints>(x) < 0)) return result;

  const Ints is_whole = round_even(y) == y, is_odd = is_whole & (2 * round_even(0.5f * y) != y);
  result = is_odd ? copy_sign(result, x) : result;
  return (x < 0) & (a < kInfinity) & ~is_whole ? splat(kNaN) : result;
}

}  // namespace onnx_light::OL_ISA
