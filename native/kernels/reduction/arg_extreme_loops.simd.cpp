#include "kernels/reduction/arg_extreme.h"
#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(ArgExtremeLoops float_arg_extreme_loops());
}

namespace onnx_light::OL_ISA {
namespace {

template <class T>
using Position = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Reads elements so that the wanted one is the largest, by flipping the bits that reverse the
// order.
template <class T>
struct Reader {
  using Bits = Vec<Position<T>>;
  Bits flip;
  T padding;

  explicit Reader(bool smallest)
      : flip(!smallest                     ? Bits{}
             : std::is_floating_point_v<T> ? bit_cast<Bits>(-Vec<T>{})
                                           : ~Bits{}),
        padding(smallest ? kHighest<T> : kLowest<T>) {}

  template <class... Count>
  OL_INLINE Vec<T> operator()(const T* x, Count... count) const {
    return bit_cast<Vec<T>>(bit_cast<Bits>(load_or(x, padding, count...)) ^ flip);
  }
};

template <class V>
OL_INLINE auto is_nan(V v) {
  const V same = v;  // For integers, the compiler warns about v != v.
  return v != same;
}

// For scalars and for vectors: whether `later` takes the place of `best`.
template <class V>
OL_INLINE auto replaces(V later, V best, bool last) {
  return last ? (later >= best) | is_nan(later) : ((later <= best) == 0) & (is_nan(best) == 0);
}

template <class T>
OL_INLINE int64_t find(const Reader<T>& read, const T* x, int64_t length, T value, bool last) {
  using Positions = Vec<Position<T>>;
  using Index = Position<T>;
  const Index flip = last ? -1 : 0;  // Makes the last position the least.
  Positions least = splat(kHighest<Index>);
  for_each_vector<T>(length, [&](int64_t i, auto... count) {
    const Vec<T> v = read(x + i, count...);
    const Positions hit = (((v == value) | is_nan(v)) & ... & (iota<Index>() < Index(count)));
    least = hit ? min(least, (iota<Index>() + Index(i)) ^ flip) : least;
  });
  return reduce_min(least) ^ flip;
}

// Finds the best block by its maximum alone, and only then the position in it.
template <class T>
[[gnu::flatten]] void rows(Extreme wanted, const void* source, int64_t rows, int64_t length,
                           int64_t* y) {
  constexpr int64_t kBlock = 32 * kLanes<T>;
  const Reader<T> read(wanted.smallest);
  const T* x = static_cast<const T*>(source);
  for (int64_t row = 0; row < rows; ++row, x += length) {
    T best = kLowest<T>;
    int64_t start = 0;
    for (int64_t first = 0; first < length; first += kBlock) {
      const auto at = [&](int64_t i, auto... count) { return read(x + first + i, count...); };
      const T peak =
          reduce(fold_vectors(at_most(length - first, kBlock), splat(kLowest<T>), at, kMaxOrNan),
                 kMaxOrNan);
      if (replaces(peak, best, wanted.last)) best = peak, start = first;
    }
    y[row] = start + find(read, x + start, at_most(length - start, kBlock), best, wanted.last);
  }
}

template <class T>
[[gnu::flatten]] void columns(Extreme wanted, const void* source, int64_t length, int64_t stride,
                              int64_t width, int64_t* y) {
  using Positions = Vec<Position<T>>;
  constexpr int64_t kBand = 8;  // Rows that are read side by side.
  const Reader<T> read(wanted.smallest);
  const T* x = static_cast<const T*>(source);
  Vec<T> bests[kTileWidth / kLanes<T>];
  Positions positions[kTileWidth / kLanes<T>];
  for (int64_t first = 0; first < length; first += kBand) {
    const int64_t end = at_most(first + kBand, length);
    for_each_vector<T>(width, [&](uint64_t c, auto... count) {
      Vec<T> best = first ? bests[c / kLanes<T>] : splat(kLowest<T>);
      Positions position = first ? positions[c / kLanes<T>] : Positions{};
#pragma GCC unroll 1
      for (int64_t row = first; row < end; ++row) {
        const Vec<T> v = read(x + row * stride + c, count...);
        position = replaces(v, best, wanted.last) ? splat(Position<T>(row)) : position;
        best = max_or_nan(best, v);
      }
      bests[c / kLanes<T>] = best;
      positions[c / kLanes<T>] = position;
    });
  }
  for (int64_t c = 0; c < width; ++c) y[c] = positions[c / kLanes<T>][c % kLanes<T>];
}

template <class T>
ArgExtremeLoops loops_of() {
  return {rows<T>, columns<T>};
}

}  // namespace

ArgExtremeLoops float_arg_extreme_loops() { return loops_of<float>(); }

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
namespace onnx_light {

ArgExtremeLoops arg_extreme_loops(DType type, Isa isa) {
  if (type == DType::Float) return OL_SIMD(isa, float_arg_extreme_loops)();
  ArgExtremeLoops loops;
  dispatch<double, int32_t, int64_t>(type, [&]<class T>() { loops = baseline::loops_of<T>(); });
  return loops;
}

}  // namespace onnx_light
#endif
