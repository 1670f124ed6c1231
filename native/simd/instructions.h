// Vector types, and the operations that need a particular instruction. Include simd/vec.h.
//
// x86 goes through builtins where GCC and Clang agree on them, because <immintrin.h> takes half a
// second to parse. A 64-byte vector works as two halves wherever no AVX-512 form is given.
#pragma once

#if defined(__AVX512F__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define OL_INLINE [[gnu::always_inline]] inline

namespace onnx_light::OL_ISA {

inline constexpr int kVectorBytes = OL_VECTOR_BYTES;
#if defined(__aarch64__) || OL_VECTOR_BYTES == 64
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif
#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

// T cannot be deduced from a Vec<T>: take the vector as a `class V`, and use Lane<V>.
template <class T, int Lanes = kLanes<T>>
using Vec = typename VectorOf<T, Lanes>::type;
template <class V>
using Lane = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(Lane<V>);
template <class V>
using Mask = decltype(V{} < V{});

using Floats = Vec<float>;
using Ints = Vec<int32_t>;
using HalfBits = Vec<uint16_t, kLanes<float>>;

template <class To, class From>
OL_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

template <int... Indices>
struct LaneList {};
template <int Count, int... Indices>
struct CountUp : CountUp<Count - 1, Count - 1, Indices...> {};
template <int... Indices>
struct CountUp<0, Indices...> : LaneList<Indices...> {};

template <int First, int Step, class V, int... Indices>
OL_INLINE Vec<Lane<V>, sizeof...(Indices)> pick_lanes(V a, V b, LaneList<Indices...>) {
  return __builtin_shufflevector(a, b, (First + Step * Indices)...);
}

template <class V>
OL_INLINE auto low_half(V v) {
  return pick_lanes<0, 1>(v, v, CountUp<kLanesOf<V> / 2>());
}

template <class V>
OL_INLINE auto high_half(V v) {
  return pick_lanes<kLanesOf<V> / 2, 1>(v, v, CountUp<kLanesOf<V> / 2>());
}

template <class V>
OL_INLINE auto concatenate(V low, V high) {
  return pick_lanes<0, 1>(low, high, CountUp<2 * kLanesOf<V>>());
}

// Of the lanes of `a` followed by those of `b`.
template <class V>
OL_INLINE V even_lanes(V a, V b) {
  return pick_lanes<0, 2>(a, b, CountUp<kLanesOf<V>>());
}

template <class V>
OL_INLINE V odd_lanes(V a, V b) {
  return pick_lanes<1, 2>(a, b, CountUp<kLanesOf<V>>());
}

template <class V, class T, int Bytes>
inline constexpr bool kIs = std::is_same_v<Lane<V>, T> && sizeof(V) == Bytes;

// a * b + c, rounded once where the instruction set can.
template <class V>
OL_INLINE V fma(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (kIs<V, float, 64>) return _mm512_fmadd_ps(a, b, c);
#elif defined(__FMA__)
  if constexpr (kIs<V, float, 64>) {
    return concatenate(fma(low_half(a), low_half(b), low_half(c)),
                       fma(high_half(a), high_half(b), high_half(c)));
  }
#elif defined(__aarch64__)
  if constexpr (kIs<V, float, 16>) return vfmaq_f32(c, a, b);
#endif
#if defined(__FMA__) && !defined(__clang__)
  if constexpr (kIs<V, float, 32>) return __builtin_ia32_vfmaddps256(a, b, c);
#endif
  return a * b + c;  // The compiler contracts it.
}

// These two give `b` if either is NaN, as x86 does.
template <class V>
OL_INLINE V min(V a, V b) {
#if defined(__AVX2__)
  if constexpr (kIs<V, float, 32>) return __builtin_ia32_minps256(a, b);
#endif
#if defined(__x86_64__)
  if constexpr (kIs<V, float, 16>) return __builtin_ia32_minps(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
OL_INLINE V max(V a, V b) {
#if defined(__AVX2__)
  if constexpr (kIs<V, float, 32>) return __builtin_ia32_maxps256(a, b);
#endif
#if defined(__x86_64__)
  if constexpr (kIs<V, float, 16>) return __builtin_ia32_maxps(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
OL_INLINE V sqrt(V v) {
#if defined(__AVX512F__)
  if constexpr (kIs<V, float, 64>) return _mm512_maskz_sqrt_ps(0xffff, v);
#endif
  if constexpr (sizeof(V) == 64) return concatenate(sqrt(low_half(v)), sqrt(high_half(v)));
#if defined(__x86_64__) && !defined(__clang__)
  if constexpr (kIs<V, float, 16>) return __builtin_ia32_sqrtps(v);
#if defined(__AVX2__)
  if constexpr (kIs<V, float, 32>) return __builtin_ia32_sqrtps256(v);
#endif
#endif
  for (int i = 0; i < kLanesOf<V>; ++i) {
    v[i] = sizeof(Lane<V>) == 4 ? __builtin_sqrtf(v[i]) : __builtin_sqrt(v[i]);
  }
  return v;
}

// Numbered as x86 encodes them.
enum class Rounding { NearestEven, Down, Up, TowardZero };

template <Rounding Mode, class V>
OL_INLINE V round_to(V v) {
#if defined(__AVX2__)
  constexpr int kControl = static_cast<int>(Mode) | 8;  // 8: raise no exception.
#if defined(__AVX512F__)
  if constexpr (kIs<V, float, 64>) return _mm512_maskz_roundscale_ps(0xffff, v, kControl);
#endif
  if constexpr (sizeof(V) == 64) {
    return concatenate(round_to<Mode>(low_half(v)), round_to<Mode>(high_half(v)));
  }
  if constexpr (kIs<V, float, 32>) return __builtin_ia32_roundps256(v, kControl);
  if constexpr (kIs<V, double, 32>) return __builtin_ia32_roundpd256(v, kControl);
#endif
  // From this magnitude on every value is whole, so adding it rounds the fraction away.
  constexpr Lane<V> kWhole = sizeof(Lane<V>) == 4 ? 0x1p23 : 0x1p52;
  const Mask<V> sign = bit_cast<Mask<V>>(v) & bit_cast<Mask<V>>(-V{});
  const auto flip = [sign](V x) { return bit_cast<V>(bit_cast<Mask<V>>(x) ^ sign); };
  const V magnitude = flip(v);
  V whole = magnitude < kWhole ? (magnitude + kWhole) - kWhole : magnitude;
  if constexpr (Mode != Rounding::NearestEven) {
    whole = whole > magnitude ? whole - 1 : whole;
    if constexpr (Mode == Rounding::Down) whole = flip(whole) > v ? whole + 1 : whole;
    if constexpr (Mode == Rounding::Up) whole = flip(whole) < v ? whole + 1 : whole;
  }
  return flip(whole);
}

template <class V>
OL_INLINE V round_even(V v) {
  return round_to<Rounding::NearestEven>(v);
}

template <class V>
OL_INLINE V floor(V v) {
  return round_to<Rounding::Down>(v);
}

template <class V>
OL_INLINE V ceil(V v) {
  return round_to<Rounding::Up>(v);
}

// Whether any lane of a comparison's result is set.
template <class M>
OL_INLINE bool any(M mask) {
  if constexpr (sizeof(M) > 32) {
    return any(low_half(mask) | high_half(mask));
#if defined(__AVX2__)
  } else if constexpr (sizeof(M) == 32) {
    return __builtin_ia32_pmovmskb256(bit_cast<Vec<char, 32>>(mask));
#endif
#if defined(__x86_64__)
  } else if constexpr (sizeof(M) == 16) {
    return __builtin_ia32_pmovmskb128(bit_cast<Vec<char, 16>>(mask));
#endif
  } else if constexpr (sizeof(M) > 8) {
    return any(low_half(mask) | high_half(mask));
  } else {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &mask, sizeof mask);
    return bits;
  }
}

// A store that bypasses the caches, to memory that is aligned to the vector. The thread must call
// finish_streaming() before another reads it.
template <class V>
OL_INLINE void stream(void* target, V v) {
#if defined(__clang__)
  __builtin_nontemporal_store(v, static_cast<V*>(target));
#elif defined(__x86_64__)
  if constexpr (sizeof(V) == 64) {
#if defined(__AVX512F__)
    _mm512_stream_ps(static_cast<float*>(target), bit_cast<__m512>(v));
#else
    stream(target, low_half(v));
    stream(static_cast<char*>(target) + 32, high_half(v));
#endif
#if defined(__AVX2__)
  } else if constexpr (sizeof(V) == 32) {
    __builtin_ia32_movntps256(static_cast<float*>(target), bit_cast<Vec<float, 8>>(v));
#endif
  } else {
    __builtin_ia32_movntps(static_cast<float*>(target), bit_cast<Vec<float, 4>>(v));
  }
#else
  __builtin_memcpy(target, &v, sizeof v);
#endif
}

OL_INLINE void finish_streaming() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

OL_INLINE uint64_t first_bits(int64_t count) {
  return count >= 64 ? ~uint64_t{0} : count > 0 ? (uint64_t{1} << count) - 1 : 0;
}

// The first `count` items, each of `Size` bytes, between memory and a vector.
template <int Size, class V>
OL_INLINE void load_bytes(const void* source, V& v, int64_t count) {
#if defined(__AVX512BW__)
  const uint64_t wanted = first_bits(count * Size);
  if constexpr (sizeof(V) == 64) {
    v = bit_cast<V>(_mm512_mask_loadu_epi8(bit_cast<__m512i>(v), wanted, source));
    return;
  } else if constexpr (sizeof(V) == 32) {
    v = bit_cast<V>(_mm256_mask_loadu_epi8(bit_cast<__m256i>(v), wanted, source));
    return;
  } else if constexpr (sizeof(V) == 16) {
    v = bit_cast<V>(_mm_mask_loadu_epi8(bit_cast<__m128i>(v), wanted, source));
    return;
  }
#endif
#if defined(__AVX2__)
  if constexpr (Size % 4 == 0 && sizeof(V) == 32) {
    using I = Vec<int32_t, 8>;
    const I mask = I{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count * (Size / 4));
    const I loaded = __builtin_ia32_maskloadd256(static_cast<const I*>(source), mask);
    v = bit_cast<V>(loaded | (bit_cast<I>(v) & ~mask));
    return;
  }
#endif
  V staged = v;  // Only this copy has to live in memory.
  __builtin_memcpy(&staged, source, count * Size < int64_t{sizeof v} ? count * Size : sizeof v);
  v = staged;
}

// AVX2's masked stores are slower than halving on AMD's cores.
template <int Size, class V>
OL_INLINE void store_bytes(void* target, V v, int64_t count) {
#if defined(__AVX512BW__)
  if constexpr (sizeof(V) == 64) {
    return _mm512_mask_storeu_epi8(target, first_bits(count * Size), bit_cast<__m512i>(v));
  }
#endif
  if (count * Size >= int64_t{sizeof v}) {
    __builtin_memcpy(target, &v, sizeof v);
  } else if constexpr (sizeof v > Size) {
    constexpr int kHalfCount = sizeof v / Size / 2;
    auto rest = low_half(v);
    if (count >= kHalfCount) {
      __builtin_memcpy(target, &rest, sizeof rest);
      target = static_cast<char*>(target) + sizeof rest;
      count -= kHalfCount;
      rest = high_half(v);
    }
    if constexpr (kHalfCount > 1) store_bytes<Size>(target, rest, count);
  }
}

OL_INLINE Vec<uint32_t> widen_bits(HalfBits bits) {
#if OL_VECTOR_BYTES == 32 && !defined(__clang__)
  return bit_cast<Vec<uint32_t>>(__builtin_ia32_pmovzxwd256(bit_cast<Vec<short, 8>>(bits)));
#else
  return __builtin_convertvector(bits, Vec<uint32_t>);
#endif
}

// Each lane must fit in 16 bits.
OL_INLINE HalfBits narrow_bits(Vec<uint32_t> bits) {
#if OL_VECTOR_BYTES == 32
  const Ints lanes = bit_cast<Ints>(bits);
  return bit_cast<HalfBits>(__builtin_ia32_packusdw128(low_half(lanes), high_half(lanes)));
#else
  return __builtin_convertvector(bits, HalfBits);
#endif
}

OL_INLINE Floats widen_float16(HalfBits bits) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(bits));  // Unmasked, GCC 12 warns.
#elif defined(__F16C__)
  const auto widen = [](Vec<uint16_t, 8> eight) -> Vec<float, 8> {
#if defined(__clang__)
    typedef __fp16 Halves __attribute__((vector_size(16)));
    return __builtin_convertvector(bit_cast<Halves>(eight), Vec<float, 8>);
#else
    return __builtin_ia32_vcvtph2ps256(bit_cast<Vec<short, 8>>(eight));
#endif
  };
#if OL_VECTOR_BYTES == 64
  return concatenate(widen(low_half(bits)), widen(high_half(bits)));
#else
  return widen(bits);
#endif
#elif defined(__aarch64__)
  return vcvt_f32_f16(bit_cast<float16x4_t>(bits));
#else
  const Ints half = bit_cast<Ints>(widen_bits(bits)), magnitude = half & 0x7fff;
  const Ints normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224 << 23 : 112 << 23);
  const Ints subnormal = bit_cast<Ints>(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  return bit_cast<Floats>((magnitude < 0x400 ? subnormal : normal) | (half ^ magnitude) << 16);
#endif
}

OL_INLINE HalfBits narrow_float16(Floats v) {
#if defined(__AVX512F__)
  return bit_cast<HalfBits>(_mm512_maskz_cvtps_ph(0xffff, v, 0));
#elif defined(__F16C__) && OL_VECTOR_BYTES == 64
  return bit_cast<HalfBits>(concatenate(__builtin_ia32_vcvtps2ph256(low_half(v), 0),
                                        __builtin_ia32_vcvtps2ph256(high_half(v), 0)));
#elif defined(__F16C__)
  return bit_cast<HalfBits>(__builtin_ia32_vcvtps2ph256(v, 0));
#elif defined(__aarch64__)
  return bit_cast<HalfBits>(vcvt_f16_f32(v));
#else
  const Ints bits = bit_cast<Ints>(v), magnitude = bits & 0x7fffffff;
  const Ints normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Adding a half leaves a subnormal's code, rounded, in the low bits of the sum.
  const Ints subnormal = bit_cast<Ints>(bit_cast<Floats>(magnitude) + 0.5f) - 0x3f000000;
  Ints code = magnitude < (113 << 23) ? subnormal : normal;
  code = magnitude >= (143 << 23) ? 0x7c00 : code;
  code = magnitude > 0x7f800000 ? 0x7e00 : code;
  return narrow_bits(bit_cast<Vec<uint32_t>>(code | (bits >> 16 & 0x8000)));
#endif
}

}  // namespace onnx_light::OL_ISA
