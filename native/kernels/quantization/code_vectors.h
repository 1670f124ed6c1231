// Rounding to 8-bit codes and adding them, a vector at a time. For *.simd.cpp files.
#pragma once

#include "kernels/quantization/byte_loops.h"
#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {

// With a count, only so many bytes are touched.
template <class... Count>
OL_INLINE Ints load_codes(const uint8_t* source, uint8_t flip, Count... count) {
  if constexpr (sizeof...(count)) {
    return widen_bytes(load_partial<uint8_t, kWords>(source, count...)) ^ flip;
  } else {
    return widen_bytes(load<uint8_t, kWords>(source)) ^ flip;
  }
}

template <class... Count>
OL_INLINE void store_codes(uint8_t* target, Ints codes, Count... count) {
  if constexpr (sizeof...(count)) {
    store_partial(target, low_bytes(codes), count...);
  } else {
    store(target, low_bytes(codes));
  }
}

// A code less its zero point. NaN is the lowest.
OL_INLINE Ints round_steps(Floats value, const Rounding8& how) {
#if defined(__AVX512F__)
  return round_to_ints(_mm512_maskz_min_ps(
      0xffff, _mm512_maskz_max_ps(0xffff, value, splat(how.lowest)), splat(how.highest)));
#else
  return round_to_ints(min(max(value, splat(how.lowest)), splat(how.highest)));
#endif
}

OL_INLINE Ints add_codes(Ints own, Ints other, const CodeSum& how) {
  const Floats value = fma(to_floats(own), splat(how.own_factor),
                           fma(to_floats(other), splat(how.other_factor), splat(how.offset)));
  return round_steps(value, how.rounding) + how.rounding.zero_point;
}

}  // namespace onnx_light::OL_ISA
