// The vector operations that the matrix products are made of.
#pragma once

#include "simd/vec.h"

#define OL_UNROLL _Pragma("GCC unroll 16")

namespace onnx_light::OL_ISA {

// Interleaves the low or the high halves of each sixteen bytes: one instruction everywhere.
template <int Half, class V, int... Lanes>
OL_INLINE V zip(V a, V b, LaneList<Lanes...>) {
  constexpr int kPiece = 16 / sizeof(Lane<V>);
  return __builtin_shufflevector(a, b,
                                 (Lanes / kPiece * kPiece + Half * kPiece / 2 + Lanes % kPiece / 2 +
                                  Lanes % 2 * kLanesOf<V>)...);
}

// Each lane holds two int16 values. Their products are added exactly; nothing saturates.
template <class V>
OL_INLINE V multiply_pairs(V a, V b) {
  using Halves = Vec<int16_t, sizeof(V) / 2>;
  [[maybe_unused]] const Halves x = bit_cast<Halves>(a), y = bit_cast<Halves>(b);
#if defined(__x86_64__)
  if constexpr (sizeof(V) == 16) {
    return __builtin_ia32_pmaddwd128(x, y);
#if defined(__AVX2__)
  } else if constexpr (sizeof(V) == 32) {
    return bit_cast<V>(__builtin_ia32_pmaddwd256(x, y));
#endif
  } else {
#if defined(__AVX512BW__)
    return bit_cast<V>(_mm512_madd_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
#else
    return concatenate(multiply_pairs(low_half(a), low_half(b)),
                       multiply_pairs(high_half(a), high_half(b)));
#endif
  }
#elif defined(__aarch64__)
  const int16x8_t left = bit_cast<int16x8_t>(a), right = bit_cast<int16x8_t>(b);
  return bit_cast<V>(
      vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

}  // namespace onnx_light::OL_ISA
