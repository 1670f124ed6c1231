// The vector layer, for *.simd.cpp files. Each of them is compiled once per instruction set, and
// keeps its code in namespace onnx_light::OL_ISA.
//
// Vectors are the compiler's own: + - * / & | ^ ~ << >> work lane by lane, also against a scalar of
// the lane's type; v[i] is a lane; a comparison gives a mask of 0 and -1 for `mask ? a : b`.
#pragma once

#ifndef OL_ISA
#error "Only a *.simd.cpp file can include this header."
#endif

#include <type_traits>

#include "core/dtype.h"
#include "core/isa.h"

// True in one of a file's compilations: the place for its kernel and its registration.
#define OL_ONCE (OL_VECTOR_BYTES == 16)

#include "simd/instructions.h"

namespace onnx_light::OL_ISA {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Memory needs no alignment.
template <class T, int Lanes = kLanes<T>>
OL_INLINE Vec<T, Lanes> load(const T* source) {
  Vec<T, Lanes> v;
  __builtin_memcpy(&v, source, sizeof v);
  return v;
}

template <class V>
OL_INLINE void store(Lane<V>* target, V v) {
  __builtin_memcpy(target, &v, sizeof v);
}

template <class T, int Lanes = kLanes<T>>
OL_INLINE Vec<T, Lanes> splat(T value) {
  return value - Vec<T, Lanes>{};  // Unlike adding zero, this keeps -0.
}

// For tails: only the first `count` lanes touch memory, and the others are `fill`.
template <class T, int Lanes = kLanes<T>>
OL_INLINE Vec<T, Lanes> load_partial(const T* source, int64_t count,
                                     std::type_identity_t<T> fill = T()) {
  Vec<T, Lanes> v = splat<T, Lanes>(fill);
  load_bytes<sizeof(T)>(source, v, count);
  return v;
}

template <class V>
OL_INLINE void store_partial(Lane<V>* target, V v, int64_t count) {
  store_bytes<sizeof(Lane<V>)>(target, v, count);
}

// 0, 1, 2, ...
template <class T, int Lanes = kLanes<T>>
OL_INLINE Vec<T, Lanes> iota() {
  Vec<T, Lanes> v = {};
  for (int i = 0; i < Lanes; ++i) v[i] = i;
  return v;
}

// Lane by lane as static_cast does; the number of lanes stays.
template <class T, class V>
OL_INLINE Vec<T, kLanesOf<V>> convert_lanes(V v) {
  return __builtin_convertvector(v, Vec<T, kLanesOf<V>>);
}

template <class V>
OL_INLINE V abs(V v) {
  if constexpr (std::is_floating_point_v<Lane<V>>) {
    return bit_cast<V>(bit_cast<Mask<V>>(v) & ~bit_cast<Mask<V>>(-V{}));
  } else if constexpr (std::is_signed_v<Lane<V>>) {
    return v < 0 ? -v : v;
  } else {
    return v;
  }
}

template <class V>
OL_INLINE V copy_sign(V magnitude, V sign) {
  return bit_cast<V>(bit_cast<Mask<V>>(abs(magnitude)) |
                     (bit_cast<Mask<V>>(sign) & bit_cast<Mask<V>>(-V{})));
}

// Unlike min and max, these give NaN if either is NaN.
template <class V>
OL_INLINE V min_or_nan(V a, V b) {
  if constexpr (std::is_floating_point_v<Lane<V>>)
    return bit_cast<V>(bit_cast<Mask<V>>(min(a, b)) | (a != a));
  return min(a, b);
}

template <class V>
OL_INLINE V max_or_nan(V a, V b) {
  if constexpr (std::is_floating_point_v<Lane<V>>)
    return bit_cast<V>(bit_cast<Mask<V>>(max(a, b)) | (a != a));
  return max(a, b);
}

// Combines all lanes, as a tree. `combine` takes two vectors of any one length.
template <class V, class Combine>
OL_INLINE Lane<V> reduce(V v, Combine combine) {
  if constexpr (kLanesOf<V> == 1) {
    return v[0];
  } else {
    return reduce(combine(low_half(v), high_half(v)), combine);
  }
}

template <class V>
OL_INLINE Lane<V> reduce_add(V v) {
  return reduce(v, [](auto a, auto b) { return a + b; });
}

// If a lane is NaN, these two may or may not give NaN.
template <class V>
OL_INLINE Lane<V> reduce_min(V v) {
  return reduce(v, [](auto a, auto b) { return min(a, b); });
}

template <class V>
OL_INLINE Lane<V> reduce_max(V v) {
  return reduce(v, [](auto a, auto b) { return max(a, b); });
}

template <class M>
OL_INLINE bool all(M mask) {
  return !any(~mask);
}

OL_INLINE Floats widen_bfloat16(HalfBits bits) { return bit_cast<Floats>(widen_bits(bits) << 16); }

OL_INLINE HalfBits narrow_bfloat16(Floats v) {
  const Vec<uint32_t> bits = bit_cast<Vec<uint32_t>>(v);
  const Vec<uint32_t> rounded = bits + 0x7fff + (bits >> 16 & 1);
  return narrow_bits((v != v ? bits | 0x400000 : rounded) >> 16);
}

// One vector of floats from, or to, memory of float, Float16 or BFloat16. With a count, only so
// many elements are touched.
template <class T, class... Count>
OL_INLINE Floats load_floats(const T* source, Count... count) {
  std::conditional_t<kIsHalf<T>, HalfBits, Floats> v = {};
  if constexpr (sizeof...(count)) {
    load_bytes<sizeof(T)>(source, v, count...);
  } else {
    __builtin_memcpy(&v, source, sizeof v);
  }
  if constexpr (std::is_same_v<T, Float16>) {
    return widen_float16(v);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return widen_bfloat16(v);
  } else {
    static_assert(std::is_same_v<T, float>);
    return v;
  }
}

template <class T, class... Count>
OL_INLINE void store_floats(T* target, Floats floats, Count... count) {
  std::conditional_t<kIsHalf<T>, HalfBits, Floats> v;
  if constexpr (std::is_same_v<T, Float16>) {
    v = narrow_float16(floats);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    v = narrow_bfloat16(floats);
  } else {
    static_assert(std::is_same_v<T, float>);
    v = floats;
  }
  if constexpr (sizeof...(count)) {
    store_bytes<sizeof(T)>(target, v, count...);
  } else {
    __builtin_memcpy(target, &v, sizeof v);
  }
}

// target[i] = function(source[i]), a vector at a time. They may be the same memory.
template <class T, class Function>
OL_INLINE void transform(const T* source, T* target, int64_t count, Function function) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(target + i, function(load(source + i)));
  if (i < count)
    store_partial(target + i, function(load_partial(source + i, count - i)), count - i);
}

}  // namespace onnx_light::OL_ISA
