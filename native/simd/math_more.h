// The rarer elementary functions on vectors of float. docs/accuracy.md states their error bounds.
// The polynomials are Taylor series, cut where the rest is below a tenth of a rounding error.
#pragma once

#include "simd/math.h"

namespace onnx_light::OL_ISA {

inline constexpr float kHalfPi = 0x1.921fb6p0f;
inline constexpr float kHalfPiRest = -0x1.777a5cp-25f;  // pi / 2 - kHalfPi

OL_INLINE Floats expm1(Floats x) {
  // One step short of the full scale, so that the last binade below overflow is reached.
  const auto [n, expm1_r] = reduce_exponent(min(splat(89.0f), max(splat(-20.0f), x)));
  const Floats half_scale = power_of_two(n - 1);
  const Floats result = 2.0f * fma(expm1_r, half_scale, half_scale - 0.5f);
  return abs(x) < 0x1p-24f ? x : result;
}

OL_INLINE Floats log1p(Floats x) {
  // The second term gives back what rounding 1 + x took away.
  const Floats u = 1.0f + x, rounded = log(u);
  const Floats corrected = rounded + (x - (u - 1.0f)) / u;
  return x == 0 ? x : (u > 0) & (u < kInfinity) ? corrected : rounded;
}

// e^a / 2, also where e^a itself would overflow.
OL_INLINE Floats half_exp(Floats a) {
  const auto [n, expm1_r] = reduce_exponent(min(splat(90.0f), a));
  const Floats scale = power_of_two(n - 3);
  return 4.0f * fma(expm1_r, scale, scale);
}

OL_INLINE Floats sinh(Floats x) {
  const Floats a = abs(x), h = half_exp(a), s = a * a;
  const Floats tail = polynomial(s, 1 / 6.f, 1 / 120.f, 1 / 5040.f, 1 / 362880.f, 1 / 39916800.f);
  return copy_sign(a < 1.0f ? fma(a * s, tail, a) : h - 0.25f / h, x);
}

OL_INLINE Floats cosh(Floats x) {
  const Floats h = half_exp(abs(x));
  return h + 0.25f / h;
}

// From here on 1 is lost beside the square, which could otherwise overflow.
inline constexpr float kHugeArgument = 0x1p24f;
inline constexpr float kLn2 = 0x1.62e43p-1f;

OL_INLINE Floats asinh(Floats x) {
  const Floats a = abs(x), s = a * a;
  const Ints huge = a > kHugeArgument;
  const Floats result = log1p(huge ? a : a + s / (1.0f + sqrt(1.0f + s)));
  return copy_sign(huge ? result + kLn2 : result, x);
}

OL_INLINE Floats acosh(Floats x) {
  const Floats t = x - 1.0f;
  const Ints huge = x > kHugeArgument;
  const Floats result = log1p(huge ? x : t + sqrt(fma(t, t, t + t)));
  return x < 1.0f ? splat(kNaN) : huge ? result + kLn2 : result;
}

OL_INLINE Floats atanh(Floats x) {
  const Floats a = abs(x);
  return copy_sign(0.5f * log1p((a + a) / (1.0f - a)), x);
}

OL_INLINE Floats atan(Floats x) {
  // The bounds are tan(pi / 8) and tan(3 pi / 8), which leave |z| below the first.
  const Floats a = abs(x);
  const Ints middle = a > 0.41421356f, far = a > 2.41421356f;
  const Floats z = (far      ? splat(-1.0f)
                    : middle ? a - 1.0f
                             : a) /
                   (far      ? a
                    : middle ? a + 1.0f
                             : splat(1.0f));
  const Floats turns = far ? splat(1.0f) : middle ? splat(0.5f) : Floats{}, s = z * z;
  const Floats tail =
      polynomial(s, -1 / 3.f, 1 / 5.f, -1 / 7.f, 1 / 9.f, -1 / 11.f, 1 / 13.f, -1 / 15.f, 1 / 17.f);
  return copy_sign(turns * kHalfPi + (z + fma(z * s, tail, turns * kHalfPiRest)), x);
}

// asin(a) up to a = 1/2, and beyond it asin(sqrt((1 - a) / 2)), which is half of acos(a).
OL_INLINE Floats reduced_asin(Floats a) {
  const Ints outer = a > 0.5f;
  const Floats s = outer ? 0.5f - 0.5f * a : a * a, z = outer ? sqrt(s) : a;
  const Floats tail = polynomial(s, 1 / 6.f, 3 / 40.f, 5 / 112.f, 35 / 1152.f, 63 / 2816.f,
                                 231 / 13312.f, 143 / 10240.f, 6435 / 557056.f, 12155 / 1245184.f);
  return fma(z * s, tail, z);
}

OL_INLINE Floats asin(Floats x) {
  const Floats a = abs(x), r = reduced_asin(a);
  return copy_sign(a > 0.5f ? kHalfPi - (2.0f * r - kHalfPiRest) : r, x);
}

OL_INLINE Floats acos(Floats x) {
  const Floats r = copy_sign(reduced_asin(abs(x)), x);
  const Floats outer = 2.0f * (x > 0 ? r : kHalfPi + (r + kHalfPiRest));
  return abs(x) > 0.5f ? outer : kHalfPi - (r - kHalfPiRest);
}

// x = quadrant * pi / 2 + r, with the sine and cosine of r.
struct ReducedAngle {
  Ints quadrant;
  Floats sine, cosine;
};

// Up to here, 33 bits of pi / 2 times the quadrant are exact in a double.
inline constexpr float kLargestAngle = 0x1p20f;

OL_INLINE ReducedAngle reduce_angle(Floats x) {
  constexpr float kRounder = 0x1.8p23f;
  const Floats shifted = fma(x, splat(0x1.45f306p-1f), splat(kRounder)), n = shifted - kRounder;
  const auto remainder = [](auto angle, auto turns) {
    const auto wide = convert_lanes<double>(turns);
    return convert_lanes<float>(convert_lanes<double>(angle) - wide * 0x1.921fb544p0 -
                                wide * 0x1.0b4611a626331p-34);
  };
  const Floats r =
      concatenate(remainder(low_half(x), low_half(n)), remainder(high_half(x), high_half(n)));
  const Floats s = r * r;
  const Floats odd = polynomial(s, -1 / 6.f, 1 / 120.f, -1 / 5040.f, 1 / 362880.f, -1 / 39916800.f);
  const Floats even = polynomial(s, 1.0f, -0.5f, 1 / 24.f, -1 / 720.f, 1 / 40320.f, -1 / 3628800.f);
  return {bit_cast<Ints>(shifted), x == 0 ? x : fma(r * s, odd, r), even};
}

// The C library reduces the angles that are too large for reduce_angle.
template <class Function>
OL_INLINE Floats mend_large_angles(Floats x, Floats result, Function exact) {
  if (__builtin_expect(any(abs(x) > kLargestAngle), 0)) {
    for (int i = 0; i < kLanes<float>; ++i) {
      if (__builtin_fabsf(x[i]) > kLargestAngle) result[i] = exact(x[i]);
    }
  }
  return result;
}

OL_INLINE Floats sine_in_quadrant(const ReducedAngle& angle, Ints quadrant) {
  const Floats magnitude = (quadrant & 1) != 0 ? angle.cosine : angle.sine;
  return (quadrant & 2) != 0 ? -magnitude : magnitude;
}

OL_INLINE Floats sin(Floats x) {
  const ReducedAngle angle = reduce_angle(x);
  return mend_large_angles(x, sine_in_quadrant(angle, angle.quadrant),
                           [](double v) { return __builtin_sin(v); });
}

OL_INLINE Floats cos(Floats x) {
  const ReducedAngle angle = reduce_angle(x);
  return mend_large_angles(x, sine_in_quadrant(angle, angle.quadrant + 1),
                           [](double v) { return __builtin_cos(v); });
}

OL_INLINE Floats tan(Floats x) {
  const auto [quadrant, sine, cosine] = reduce_angle(x);
  const Ints odd = (quadrant & 1) != 0;
  return mend_large_angles(x, (odd ? -cosine : sine) / (odd ? sine : cosine),
                           [](double v) { return __builtin_tan(v); });
}

}  // namespace onnx_light::OL_ISA
