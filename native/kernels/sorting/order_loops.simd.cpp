#include "kernels/sorting/order_loops.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(OrderLoops int32_order_loops());
}

namespace onnx_light::OL_ISA {
namespace {

template <class Key>
[[gnu::flatten]] void make_keys(bool is_float, const void* x, int64_t count, bool reverse,
                                void* keys) {
  using Real = std::conditional_t<sizeof(Key) == 4, float, double>;
  const Key flip = reverse ? -1 : 0;
  transform(static_cast<const Key*>(x), static_cast<Key*>(keys), count, [=](Vec<Key> bits) {
    if (!is_float) return bits ^ flip;
    const Vec<Real> value = bit_cast<Vec<Real>>(bits);
    const Vec<Key> magnitude = bits & kHighest<Key>, sign = bits >> (8 * sizeof(Key) - 1);
    return (value != value ? splat(kHighest<Key>) : (magnitude ^ sign) - sign) ^ flip;
  });
}

template <class Key>
struct List {
  Key* keys;
  int64_t* positions;

  List(KeyList list) : keys(static_cast<Key*>(list.keys)), positions(list.positions) {}

  void set(int64_t index, Key key, int64_t position) const {
    keys[index] = key;
    positions[index] = position;
  }
};

// A key's place is the number of keys that go before it. Quadratic, but free of branches.
template <class Key>
void sort_by_counting(List<Key> from, int64_t count, List<Key> to) {
  for (int64_t first = 0; first < count; first += kLanes<Key>) {
    const int64_t end = at_most(first + kLanes<Key>, count);
    const Vec<Key> own = load(from.keys + first);
    Vec<Key> places = splat(Key(first));
    for (int64_t i = 0; i < first; ++i) places += from.keys[i] > own;
    for (int64_t i = first; i < count; ++i) places -= from.keys[i] < own;
    for (int64_t i = first; i < end; ++i) {
      places -= (from.keys[i] == own) & (iota<Key>() > Key(i - first));
    }
    for (int64_t i = first; i < end; ++i)
      to.set(places[i - first], from.keys[i], from.positions[i]);
  }
}

// From the lowest byte to the highest, skipping those in which no two keys differ.
template <class Key>
List<Key> sort_by_radix(List<Key> from, int64_t count, List<Key> to) {
  Key differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= from.keys[i] ^ from.keys[0];
#pragma GCC unroll 1
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if ((differing >> shift & 255) == 0) continue;
    const auto digit = [shift](Key key) { return (key ^ kLowest<Key>) >> shift & 255; };
    int64_t next[257] = {};
    for (int64_t i = 0; i < count; ++i) ++next[digit(from.keys[i]) + 1];
    for (int value = 1; value < 256; ++value) next[value] += next[value - 1];
    for (int64_t i = 0; i < count; ++i) {
      to.set(next[digit(from.keys[i])]++, from.keys[i], from.positions[i]);
    }
    const List<Key> sorted = to;
    to = from, from = sorted;
  }
  return from;
}

// Stable. It returns whichever of the two lists holds the result.
template <class Key>
[[gnu::noinline]] List<Key> sort(List<Key> list, int64_t count, List<Key> spare) {
  if (count > 32 * kLanes<Key>) return sort_by_radix(list, count, spare);
  sort_by_counting(list, count, spare);
  return spare;
}

// A key that at least `k` keys do not exceed, and seldom many more: the k-th least among the
// minima of `groups` interleaved groups.
template <class Key>
Key find_bound(const Key* keys, int64_t count, int64_t k, int64_t groups, List<Key> list,
               List<Key> spare) {
  for (int64_t group = 0; group < groups; group += kLanes<Key>) {
    Vec<Key> minima = splat(kHighest<Key>);
    for (int64_t i = group; i + kLanes<Key> <= count; i += groups)
      minima = min(minima, load(keys + i));
    store(list.keys + group, minima);
  }
  return sort(list, groups, spare).keys[k - 1];
}

// Lists the keys up to `bound`, and returns how many. Of those equal to it, `k` are enough.
template <class Key>
OL_INLINE int64_t collect(const Key* keys, int64_t count, int64_t k, Key bound, List<Key> list,
                          int64_t* starts) {
  // First the vectors that hold any, without a branch that would be a coin toss.
  int64_t vectors = 0;
  for_each_vector<Key>(count, [&](int64_t i, auto... tail) {
    starts[vectors] = i;
    vectors += !all(load_or(keys + i, kHighest<Key>, tail...) > bound);
  });
  int64_t taken = 0, equal = 0;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    const int64_t end = at_most(starts[vector] + kLanes<Key>, count);
    const bool takes_equal = equal < k;
#pragma GCC unroll 1
    for (int64_t i = starts[vector]; i < end; ++i) {
      const Key key = keys[i];
      list.set(taken, key, i);
      taken += (key < bound) | ((key == bound) & takes_equal);
      equal += key == bound;
    }
  }
  return taken;
}

template <class Key>
const int64_t* least(const void* source, int64_t count, int64_t k, KeyList first, KeyList second) {
  const Key* keys = static_cast<const Key*>(source);
  const List<Key> list = first, spare = second;
  const int64_t groups = round_up(2 * k, kLanes<Key>);
  if (k > 0 && count >= 2 * groups) {
    const Key bound = find_bound(keys, count, k, groups, list, spare);
    count = collect(keys, count, k, bound, list, spare.positions);
  } else {
    for (int64_t i = 0; i < count; ++i) list.set(i, keys[i], i);
  }
  return sort(list, count, spare).positions;
}

template <class Key>
OrderLoops loops_of() {
  return {make_keys<Key>, least<Key>};
}

}  // namespace

OrderLoops int32_order_loops() { return loops_of<int32_t>(); }

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
namespace onnx_light {

OrderLoops order_loops(int64_t key_size, Isa isa) {
  return key_size == 4 ? OL_SIMD(isa, int32_order_loops)() : baseline::loops_of<int64_t>();
}

}  // namespace onnx_light
#endif
