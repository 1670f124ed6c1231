// Loops over a run of memory whose body is written once, for whole vectors and for the tail. The
// body takes `auto... count`, which is empty for a whole vector, and hands it to these functions.
#pragma once

#include "simd/math.h"

namespace onnx_light::OL_ISA {

// The least value of T that is not NaN.
template <class T>
inline constexpr T kLowest = [] {
  if constexpr (std::is_floating_point_v<T>) return T(-__builtin_inf());
  return std::is_signed_v<T> ? T(uint64_t{1} << (8 * sizeof(T) - 1)) : T(0);
}();

template <class T>
inline constexpr T kHighest = [] {
  if constexpr (std::is_floating_point_v<T>) {
    return -kLowest<T>;
  } else {
    return T(~kLowest<T>);
  }
}();

template <class T, class... Count>
OL_INLINE Vec<T> load_or(const T* source, [[maybe_unused]] std::type_identity_t<T> fill,
                         Count... count) {
  if constexpr (sizeof...(count)) {
    return load_partial(source, count..., fill);
  } else {
    return load(source);
  }
}

template <class T, class... Count>
OL_INLINE Vec<T> load_some(const T* source, Count... count) {
  return load_or(source, 0, count...);
}

template <class V, class... Count>
OL_INLINE void store_some(Lane<V>* target, V v, Count... count) {
  if constexpr (sizeof...(count)) {
    store_partial(target, v, count...);
  } else {
    store(target, v);
  }
}

// Calls body(i, count...) for the vector of T at each position i of [0, length).
template <class T, class Body>
OL_INLINE void for_each_vector(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= length; i += kLanes<T>) body(i);
  if (i < length) body(i, length - i);
}

// Combines term(i, count...) over the same positions. Four terms are combined with each other
// first, which hides the latency and shortens the chain of roundings.
template <class V, class Term, class Combine>
OL_INLINE V fold_vectors(int64_t length, V total, Term term, Combine combine) {
  constexpr int kStep = kLanesOf<V>;
  int64_t i = 0;
  for (; i + 4 * kStep <= length; i += 4 * kStep) {
    const V a = term(i), b = term(i + kStep), c = term(i + 2 * kStep), d = term(i + 3 * kStep);
    total = combine(total, combine(combine(a, b), combine(c, d)));
  }
#pragma GCC unroll 1
  for (; i + kStep <= length; i += kStep) total = combine(total, term(i));
  return i < length ? combine(total, term(i, length - i)) : total;
}

inline constexpr auto kAdd = [](auto a, auto b) { return a + b; };
inline constexpr auto kMax = [](auto a, auto b) { return max(a, b); };
inline constexpr auto kMaxOrNan = [](auto a, auto b) { return max_or_nan(a, b); };

OL_INLINE int64_t at_most(int64_t value, int64_t limit) { return value < limit ? value : limit; }

// log(1 + x) for a finite x >= 0, or NaN: accurate also where 1 + x rounds to 1.
OL_INLINE Floats log_one_plus(Floats x) {
  const Ints bits = bit_cast<Ints>(1 + x), exponent = (bits - kTwoThirdsBits) >> 23;
  const Floats fraction = x >= 0.25f ? bit_cast<Floats>(bits - (exponent << 23)) - 1 : x;
  return log_reduced(fraction, convert_lanes<float>(exponent));
}

// Long sums are made of blocks of this many elements, which keeps their rounding errors small.
inline constexpr int64_t kSumBlock = 4096;

// The sum of term(i, count...), lane by lane.
template <class T, class Term>
OL_INLINE Vec<T> sum_vectors(int64_t length, Term term) {
  Vec<T> total = {};
  for (int64_t first = 0; first < length; first += kSumBlock) {
    const auto shifted = [&](int64_t i, auto... count) { return term(first + i, count...); };
    total += fold_vectors(at_most(length - first, kSumBlock), Vec<T>{}, shifted, kAdd);
  }
  return total;
}

// Of each block of 2 * Half lanes, the lower or the upper half of `a` and then that of `b`.
template <int Half, int Upper, class V, int... I>
OL_INLINE V pair_halves(V a, V b, LaneList<I...>) {
  return __builtin_shufflevector(a, b, (Upper * Half + (I & Half ? kLanesOf<V> + I - Half : I))...);
}

template <int Half, class V, class Combine>
OL_INLINE V merge_rows(const V* rows, Combine combine) {
  if constexpr (Half == kLanesOf<V>) {
    return *rows;
  } else {
    const V a = merge_rows<2 * Half>(rows, combine), b = merge_rows<2 * Half>(rows + Half, combine);
    constexpr CountUp<kLanesOf<V>> lanes;
    return combine(pair_halves<Half, 0>(a, b, lanes), pair_halves<Half, 1>(a, b, lanes));
  }
}

// A vector for each of up to kLanes<T> rows. A short row alone is one long chain of latencies; a
// batch of them shares the steps across lanes, and whatever is then computed from the totals.
template <class T>
struct RowBatch {
  Vec<T> rows[kLanes<T>];

  // How many rows to take, so that they stay in the first-level cache between two passes.
  static int64_t size_for(int64_t length) { return length * kVectorBytes <= 8192 ? kLanes<T> : 1; }

  // Lane r is the reduction of rows[r], for r below `count`. It does not depend on the count.
  template <class Combine>
  OL_INLINE Vec<T> totals(int64_t count, Combine combine) {
    if (count == 1) return splat(reduce(rows[0], combine));
    for (int64_t r = count; r < kLanes<T>; ++r) rows[r] = Vec<T>{};
    return merge_rows<1>(rows, combine);
  }
};

}  // namespace onnx_light::OL_ISA
