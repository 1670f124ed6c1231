// Vectors of bytes for *.simd.cpp files: their products, and the way to and from 32-bit lanes.
#pragma once

#include "kernels/linalg/multiply_add.h"
#include "kernels/reduction/lanes.h"

namespace onnx_light::OL_ISA {

using Shorts = Vec<int16_t>;
using Words = Vec<uint32_t>;
inline constexpr int kWords = kLanes<int32_t>;
// The columns in a panel of 8-bit weights. Six rows of their sums take most of the registers.
inline constexpr int kBytePanel = (kVectorBytes == 64 ? 4 : 2) * kWords;

// Whether this compilation has dot_quads, and whether it has multiply_byte_pairs.
#if defined(__AVX512F__) || (defined(__AVX2__) && OL_VECTOR_BYTES == 32)
inline constexpr bool kHasDotQuads = true, kHasBytePairs = true;
#else
inline constexpr bool kHasDotQuads = false, kHasBytePairs = false;
#endif

// Hides where a value came from. Otherwise GCC reorders integer sums, and spills their products,
// or fuses a product with a sum, which rounds differently.
template <class V>
OL_INLINE V settled(V sum) {
#if defined(__x86_64__) && (OL_VECTOR_BYTES < 64 || defined(__AVX512F__))
  asm("" : "+v"(sum));
#elif defined(__aarch64__)
  asm("" : "+w"(sum));
#endif
  return sum;
}

// The same, and each call gives a value of its own.
template <class V>
OL_INLINE V pinned(V value) {
#if defined(__x86_64__) && (OL_VECTOR_BYTES < 64 || defined(__AVX512F__))
  asm volatile("" : "+v"(value));
#endif
  return value;
}

// Adds to each lane the four products of its bytes, unsigned in `u` and signed in `s`. Only where
// has_dot_products() says so: the assembler takes the instruction without the compiler's flag.
OL_INLINE Ints dot_quads(Ints sum, [[maybe_unused]] Ints u, [[maybe_unused]] Ints s) {
#if defined(__AVX512F__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(u), "v"(s));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(u), "x"(s));
#else
  __builtin_trap();
#endif
  return sum;
}

// Taken as signed.
OL_INLINE Shorts even_bytes(Ints v) {
  return bit_cast<Shorts>(bit_cast<Vec<uint16_t>>(v) << 8) >> 8;
}
OL_INLINE Shorts odd_bytes(Ints v) { return bit_cast<Shorts>(v) >> 8; }

// As dot_quads, on any CPU, through 16 bits.
OL_INLINE Ints dot_quads_widening(Ints sum, Ints u, Ints s) {
  const Ints u_odd = bit_cast<Ints>(bit_cast<Vec<uint16_t>>(u) >> 8);
  const Ints s_even = bit_cast<Ints>(even_bytes(s)), s_odd = bit_cast<Ints>(odd_bytes(s));
  return settled(sum + (multiply_pairs(u & 0x00ff00ff, s_even) + multiply_pairs(u_odd, s_odd)));
}

// Adds neighbouring products of bytes. It saturates, so the caller must know that they fit 16 bits.
OL_INLINE Shorts multiply_byte_pairs([[maybe_unused]] Ints u, [[maybe_unused]] Ints s) {
#if defined(__AVX512F__)
  return bit_cast<Shorts>(_mm512_maddubs_epi16(bit_cast<__m512i>(u), bit_cast<__m512i>(s)));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32
  return __builtin_ia32_pmaddubsw256(bit_cast<Vec<char>>(u), bit_cast<Vec<char>>(s));
#else
  __builtin_trap();
#endif
}

OL_INLINE Ints add_neighbours(Shorts v) {
  return multiply_pairs(bit_cast<Ints>(v), splat<int32_t>(0x10001));
}

OL_INLINE Ints broadcast_word(const void* source) {
  int32_t word;
  __builtin_memcpy(&word, source, sizeof word);
  return splat(word);
}

OL_INLINE Ints load_words(const void* source) {
  Ints v;
  __builtin_memcpy(&v, source, sizeof v);
  return v;
}

template <class T>
OL_INLINE Vec<T> load_at_most(const T* source, int64_t count) {
  return count >= kLanes<T> ? load(source) : load_partial(source, count);
}

OL_INLINE Shorts load_as_shorts(const uint8_t* source) {
  const auto bytes = load<uint8_t, 2 * kWords>(source);
#if defined(__AVX512F__)
  return bit_cast<Shorts>(_mm512_cvtepu8_epi16(bit_cast<__m256i>(bytes)));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32 && !defined(__clang__)
  return __builtin_ia32_pmovzxbw256(bit_cast<Vec<char, 16>>(bytes));
#else
  return convert_lanes<int16_t>(bytes);
#endif
}

// Reads the lanes as four rows, and gives their columns.
template <int... Lanes>
OL_INLINE Ints transpose_fours(Ints v, LaneList<Lanes...>) {
  return __builtin_shufflevector(v, v, (Lanes % 4 * (kWords / 4) + Lanes / 4)...);
}
OL_INLINE Ints transpose_fours(Ints v) { return transpose_fours(v, CountUp<kWords>()); }

template <int First, int... Lanes>
OL_INLINE Ints alternate_fours(Ints a, Ints b, LaneList<Lanes...>) {
  return __builtin_shufflevector(a, b,
                                 (First + Lanes / 8 * 4 + Lanes % 4 + Lanes / 4 % 2 * kWords)...);
}

// Half 0 or 1, in order, of the sums of pairs that came from zip<0> and zip<1> of shorts.
template <int Half>
OL_INLINE Ints unzip(Ints low, Ints high) {
  if constexpr (kWords == 4) return Half ? high : low;
  return alternate_fours<Half * kWords / 2>(low, high, CountUp<kWords>());
}

OL_INLINE Floats to_floats(Ints v) { return convert_lanes<float>(v); }

// To nearest even, for magnitudes below 2^22.
OL_INLINE Ints round_to_ints(Floats v) {
#if defined(__AVX512F__)
  return bit_cast<Ints>(_mm512_maskz_cvtps_epi32(0xffff, v));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32
  return __builtin_ia32_cvtps2dq256(v);
#else
  return bit_cast<Ints>(settled(v) + 0x1.8p23f) - 0x4b400000;
#endif
}

using LaneBytes = Vec<uint8_t, kWords>;

OL_INLINE Ints widen_bytes(LaneBytes bytes) {
#if defined(__AVX512F__)
  return bit_cast<Ints>(_mm512_maskz_cvtepu8_epi32(0xffff, bit_cast<__m128i>(bytes)));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32 && !defined(__clang__)
  return __builtin_ia32_pmovzxbd256(
      bit_cast<Vec<char, 16>>(Vec<int64_t, 2>{bit_cast<int64_t>(bytes), 0}));
#else
  return convert_lanes<int32_t>(convert_lanes<uint16_t>(bytes));
#endif
}

// The low byte of each lane.
OL_INLINE LaneBytes low_bytes(Ints v) {
#if defined(__AVX512F__)
  return bit_cast<LaneBytes>(_mm512_maskz_cvtepi32_epi8(0xffff, bit_cast<__m512i>(v)));
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32
  const Vec<char> order = bit_cast<Vec<char>>(splat<int32_t>(0x0c080400));
  const Ints gathered = bit_cast<Ints>(__builtin_ia32_pshufb256(bit_cast<Vec<char>>(v), order));
  const Ints both = __builtin_shufflevector(gathered, gathered, 0, 4, 1, 5, 2, 6, 3, 7);
  return bit_cast<LaneBytes>(bit_cast<Vec<int64_t>>(both)[0]);
#else
  return convert_lanes<uint8_t>(convert_lanes<uint16_t>(v));
#endif
}

}  // namespace onnx_light::OL_ISA
