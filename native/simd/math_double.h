// The names of math.h and math_more.h for one double, so that a formula can be written once.
#pragma once

#include "simd/vec.h"

namespace onnx_light::OL_ISA {

#define OL_FROM_LIBM(name)                                        \
  OL_INLINE double name(double x) { return __builtin_##name(x); } \
  static_assert(true)

// clang-format off
OL_FROM_LIBM(exp); OL_FROM_LIBM(expm1); OL_FROM_LIBM(log); OL_FROM_LIBM(log1p); OL_FROM_LIBM(erf);
OL_FROM_LIBM(sin); OL_FROM_LIBM(cos); OL_FROM_LIBM(tan);
OL_FROM_LIBM(asin); OL_FROM_LIBM(acos); OL_FROM_LIBM(atan);
OL_FROM_LIBM(sinh); OL_FROM_LIBM(cosh); OL_FROM_LIBM(tanh);
OL_FROM_LIBM(asinh); OL_FROM_LIBM(acosh); OL_FROM_LIBM(atanh);
OL_FROM_LIBM(sqrt); OL_FROM_LIBM(floor); OL_FROM_LIBM(ceil);
// clang-format on

#undef OL_FROM_LIBM

OL_INLINE double abs(double x) { return __builtin_fabs(x); }
OL_INLINE double round_even(double x) { return __builtin_nearbyint(x); }

OL_INLINE double sigmoid(double x) {
  const double e = exp(-abs(x));
  return (x < 0 ? e : 1.0) / (1.0 + e);
}

OL_INLINE double gelu(double x) { return 0.5 * x * __builtin_erfc(x * -0.7071067811865475); }
OL_INLINE double pow(double x, double y) { return __builtin_pow(x, y); }

}  // namespace onnx_light::OL_ISA
