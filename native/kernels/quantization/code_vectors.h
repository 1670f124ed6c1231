// Rounding to 8-bit codes and adding them, a vector at a time. For *.simd.cpp files.
#pragma once

#include "kernels/quantization/byte_loops.h"
#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {

// Both touch only `count` bytes, if those are fewer than the vector's. This one may get none.
OL_INLINE Ints load_codes_at_most(const uint8_t* source, uint8_t flip, int64_t count) {
  if (count >= kWords) return widen_bytes(load<uint8_t, kWords>(source)) ^ flip;
  if (count <= 0) return Ints{};
#if defined(__AVX512F__)
  return widen_bytes(bit_cast<LaneBytes>(_mm_maskz_loadu_epi8((1 << count) - 1, source))) ^ flip;
#else
  return widen_bytes(load_partial<uint8_t, kWords>(source, count)) ^ flip;
#endif
}

template <class V>
OL_INLINE void store_codes_at_most(uint8_t* target, V codes, int64_t count) {
  if (count >= kLanesOf<V>) return store(target, codes);
#if defined(__AVX512F__)
  const uint64_t mask = (uint64_t{1} << count) - 1;
  if constexpr (sizeof(V) == 64) {
    return _mm512_mask_storeu_epi8(target, mask, bit_cast<__m512i>(codes));
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_mask_storeu_epi8(target, mask, bit_cast<__m256i>(codes));
  }
#endif
  store_partial(target, codes, count);
}

// A code less its zero point. NaN is the lowest.
OL_INLINE Floats whole_steps(Floats value, const Rounding8& how) {
#if defined(__AVX512F__)
  const Floats above = _mm512_maskz_max_ps(0xffff, value, splat(how.lowest));
  return _mm512_maskz_roundscale_ps(0xffff, _mm512_maskz_min_ps(0xffff, above, splat(how.highest)),
                                    _MM_FROUND_NO_EXC);
#else
  return round_even(min(max(value, splat(how.lowest)), splat(how.highest)));
#endif
}

OL_INLINE Floats add_codes(Floats own, Ints other, const CodeSum& how) {
  return fma(own, splat(how.own_factor),
             fma(to_floats(other), splat(how.other_factor), splat(how.offset)));
}

// Rounds four vectors to one of codes.
class CodePacker {
 public:
  explicit CodePacker(const Rounding8& how)
      : how_(how),
        // The instructions saturate to unsigned bytes, so the lowest code is made zero for them.
        raise_(splat<int16_t>(-how.lowest)),
        lowest_code_(splat<uint8_t>(static_cast<int>(how.lowest) + how.zero_point)) {}

  OL_INLINE Vec<uint8_t> operator()(const Floats* values) const {
#if defined(__AVX512F__)
    const auto pair = [&](int i) {
      const auto ints = [&](int at) {
        const Floats below = _mm512_maskz_min_ps(0xffff, splat(how_.highest), values[at]);
        return bit_cast<__m512i>(round_to_ints(below));
      };
      return _mm512_adds_epi16(_mm512_packs_epi32(ints(i), ints(i + 1)), bit_cast<__m512i>(raise_));
    };
    const Ints mixed = bit_cast<Ints>(_mm512_packus_epi16(pair(0), pair(2)));
    return bit_cast<Vec<uint8_t>>(transpose_fours(mixed)) + lowest_code_;
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32 && !defined(__clang__)
    const auto pair = [&](int i) {
      const auto ints = [&](int at) { return round_to_ints(min(splat(how_.highest), values[at])); };
      return __builtin_ia32_paddsw256(__builtin_ia32_packssdw256(ints(i), ints(i + 1)), raise_);
    };
    const Ints mixed = bit_cast<Ints>(__builtin_ia32_packuswb256(pair(0), pair(2)));
    return bit_cast<Vec<uint8_t>>(__builtin_shufflevector(mixed, mixed, 0, 4, 1, 5, 2, 6, 3, 7)) +
           lowest_code_;
#else
    LaneBytes parts[4];
    OL_UNROLL for (int i = 0; i < 4; ++i) {
      const Floats within = min(max(values[i], splat(how_.lowest)), splat(how_.highest));
      parts[i] = low_bytes(round_to_ints(within) + raise_[0]);
    }
    return load(reinterpret_cast<const uint8_t*>(parts)) + lowest_code_;
#endif
  }

 private:
  Rounding8 how_;
  Shorts raise_;
  Vec<uint8_t> lowest_code_;
};

}  // namespace onnx_light::OL_ISA
