#include "kernels/linalg/gemm_loops.h"

#include "kernels/linalg/multiply_add.h"

namespace onnx_light::OL_ISA {
namespace {

// Six rows of so many accumulators leave registers for one row of B and one element of A.
constexpr int kPanelVectors = kVectorRegisters / 8;
template <class T>
constexpr int kWidth = kPanelVectors * kLanes<T>;

template <class T>
void finish(const Epilogue<T>& e, const Block& block, const T* sums, int64_t sums_stride, T* c,
            int64_t c_stride) {
  for (int64_t i = 0; i < block.rows; ++i) {
    const int64_t row = block.row + i;
    for (int64_t j = 0; j < block.columns; j += kLanes<T>) {
      const int64_t column = block.column + j;
      const int64_t count = block.columns - j < kLanes<T> ? block.columns - j : kLanes<T>;
      Vec<T> v = load(sums + i * sums_stride + j) * e.alpha;
      if (e.addend) v += load_partial(e.addend + row * e.addend_stride + column, count) * e.beta;
      if (e.row_bias) v += e.row_bias[row];
      if (e.column_bias) v += load_partial(e.column_bias + column, count);
      if (e.clamps) v = min(splat(e.maximum), max(splat(e.minimum), v));
      store_partial(c + row * c_stride + column, v, count);
    }
  }
}

// Accumulators. Every loop over them is unrolled, so that they stay in registers.
template <class T, int Rows, int Vectors>
struct RegisterTile {
  Vec<T> sums[Rows][Vectors];

  template <class Body>
  OL_INLINE void for_each(Body body) {
    OL_UNROLL for (int i = 0; i < Rows; ++i) {
      OL_UNROLL for (int v = 0; v < Vectors; ++v) body(sums[i][v], i, v * kLanes<T>);
    }
  }

  // The same, with each one's place in a matrix.
  template <class Pointer, class Body>
  OL_INLINE void for_each_at(Pointer row, int64_t stride, Body body) {
    OL_UNROLL for (int i = 0; i < Rows; ++i, row += stride) {
      asm volatile("" : "+r"(row));  // Or GCC works out every address beforehand, on the stack.
      OL_UNROLL for (int v = 0; v < Vectors; ++v) body(sums[i][v], row + v * kLanes<T>);
    }
  }

  // Two bases for A keep every row within one addressing mode of x86.
  template <class B>
  OL_INLINE void accumulate(const T* upper, const T* lower, int64_t a_row, const B* b,
                            int64_t b_panel) {
    Vec<T> row[Vectors];
    OL_UNROLL for (int v = 0; v < Vectors; ++v) {
      const B* source = b + v / kPanelVectors * b_panel + v % kPanelVectors * kLanes<T>;
      if constexpr (kIsHalf<B>) {
        row[v] = load_floats(source);
      } else {
        row[v] = load(source);
      }
    }
    OL_UNROLL for (int i = 0; i < Rows; ++i) {
      const T* base = i < 3 ? upper : lower;  // Inside the subscript, GCC's UBSan miscompiles it.
      const Vec<T> a = splat(base[i % 3 * a_row]);
      OL_UNROLL for (int v = 0; v < Vectors; ++v) sums[i][v] = fma(a, row[v], sums[i][v]);
    }
  }

  OL_INLINE void apply(const Epilogue<T>& e, int64_t column) {
    using V = Vec<T>;
    if (const T alpha = e.alpha; alpha != 1) for_each([&](V& sum, int, int) { sum *= alpha; });
    if (const T* addend = e.addend) {
      const T beta = e.beta;
      for_each_at(addend + column, e.addend_stride,
                  [&](V& sum, const T* place) { sum += load(place) * beta; });
    }
    if (e.row_bias) for_each([&](V& sum, int i, int) { sum += e.row_bias[i]; });
    if (e.column_bias)
      for_each([&](V& sum, int, int j) { sum += load(e.column_bias + column + j); });
    if (e.clamps) {
      for_each([&](V& sum, int, int) { sum = min(splat(e.maximum), max(splat(e.minimum), sum)); });
    }
  }
};

// With `raw`, the sums go there untouched, a panel's width apart.
template <class T, int Rows, int Vectors, class B = T>
[[gnu::noinline]] void multiply_tile(const Strip<T>& s, int64_t panel, T* raw) {
  RegisterTile<T, Rows, Vectors> tile;
  tile.for_each([](Vec<T>& sum, int, int) { sum = Vec<T>{}; });
  const int64_t a_row = s.a_row, a_step = s.a_step, b_panel = s.b_panel, b_step = s.b_step;
  const T *upper = s.a, *lower = Rows > 3 ? s.a + 3 * a_row : s.a;
  const B* b = reinterpret_cast<const B*>(s.b) + panel * b_panel;
  const bool looks_ahead = panel < s.ahead_panels;
  const char* ahead =
      looks_ahead ? s.ahead + panel * s.ahead_panel : reinterpret_cast<const char*>(b);
  const int64_t ahead_step = looks_ahead ? s.ahead_step : 0;
  const int64_t column = panel * kWidth<T>, c_stride = raw ? kWidth<T> : s.c_stride;
  T* c = raw ? raw : s.c + column;
  tile.for_each_at(c, c_stride, [](Vec<T>&, T* place) { __builtin_prefetch(place); });

  const auto step = [&]() __attribute__((always_inline)) {
    tile.accumulate(upper, lower, a_row, b, b_panel);
    upper += a_step, lower += a_step, b += b_step;
    asm("" : "+r"(upper), "+r"(b));  // Or GCC gives each address a counter, and runs out of them.
    if constexpr (Rows > 3) asm("" : "+r"(lower));
  };
  int64_t left = s.depth;
  if constexpr (Rows * Vectors >= 10) {
    for (; left >= 4; left -= 4, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      _Pragma("GCC unroll 1") for (int64_t line = 64; line < ahead_step; line += 64) {
        __builtin_prefetch(ahead + line, 0, 2);
      }
      step(), step(), step(), step();
    }
  }
  _Pragma("GCC unroll 1") for (; left > 0; --left) step();

  if (!raw) tile.apply(s.epilogue, column);
  tile.for_each_at(c, c_stride, [](Vec<T>& sum, T* place) { store(place, sum); });
}

template <class T>
using TileFunction = void (*)(const Strip<T>&, int64_t, T*);

template <class T, int Vectors, class B>
constexpr TileFunction<T> kTiles[] = {
    multiply_tile<T, 1, Vectors, B>, multiply_tile<T, 2, Vectors, B>,
    multiply_tile<T, 3, Vectors, B>, multiply_tile<T, 4, Vectors, B>,
    multiply_tile<T, 5, Vectors, B>, multiply_tile<T, 6, Vectors, B>};

// A lone last column, as 7x7 images leave, would waste a tile. Here the lanes hold a packed strip.
[[maybe_unused]] void multiply_lone_column(const Strip<float>& s, int64_t panel) {
  constexpr int kSums = 8;
  const float *a = s.a, *b = s.b + panel * s.b_panel;
  Floats sums[kSums] = {};
  const auto step = [&](Floats& sum) {
    sum = fma(load_partial(a, s.rows), splat(*b), sum);
    a += s.a_step, b += s.b_step;
  };
  for (int64_t left = s.depth / kSums; left > 0; --left) {
    OL_UNROLL for (int i = 0; i < kSums; ++i) step(sums[i]);
  }
  for (int64_t left = s.depth % kSums; left > 0; --left) step(sums[0]);
  OL_UNROLL for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  Floats rows[6];
  OL_UNROLL for (int i = 0; i < 6; ++i) rows[i] = splat(sums[0][i % kLanes<float>]);
  finish(s.epilogue, {0, s.rows, panel * kWidth<float>, 1}, reinterpret_cast<float*>(rows),
         kLanes<float>, s.c, s.c_stride);
}

template <class T, class B = T>
void multiply_strip(const Strip<T>& s) {
  if constexpr (std::is_same_v<B, float>) {
    if (s.b_holds_halves) return multiply_strip<T, Float16>(s);
  }
  const int64_t whole = s.columns / kWidth<T>, rest = s.columns % kWidth<T>;
  int64_t panel = 0;
  // It takes eight accumulators to hide the latency of a multiply-add.
  if (s.rows == 1) {
    constexpr int kPanels = 8 / kPanelVectors;
    for (; panel + kPanels <= whole; panel += kPanels) multiply_tile<T, 1, 8, B>(s, panel, nullptr);
  } else if (s.rows == 2) {
    constexpr int kPanels = 4 / kPanelVectors;
    for (; panel + kPanels <= whole; panel += kPanels) multiply_tile<T, 2, 4, B>(s, panel, nullptr);
  }
  const TileFunction<T> full = kTiles<T, kPanelVectors, B>[s.rows - 1];
  for (; panel < whole; ++panel) full(s, panel, nullptr);
  if (rest == 0) return;
  // Only AVX2 has both the lanes and a quick partial load.
  if constexpr (std::is_same_v<B, float> && kVectorBytes == 32) {
    if (rest == 1 && s.a_row == 1) return multiply_lone_column(s, panel);
  }

  // Rare for halves, which do without a narrower tile.
  const TileFunction<T> half = kTiles<T, kPanelVectors / (kIsHalf<B> ? 1 : 2), B>[s.rows - 1];
  if (rest == kWidth<T> / 2 && !kIsHalf<B>) return half(s, panel, nullptr);
  alignas(kVectorBytes) T sums[6 * kWidth<T>];
  (rest < kWidth<T> / 2 ? half : full)(s, panel, sums);
  finish(s.epilogue, {0, s.rows, panel * kWidth<T>, rest}, sums, kWidth<T>, s.c, s.c_stride);
}

constexpr int kDotsAtOnce = 4;

template <class T, int Few>
[[gnu::noinline]] void multiply_dot_tile(const Dots<T>& d, int64_t first_few, int64_t first_many) {
  const int64_t count = d.many_count - first_many;
  const T* few = d.few + first_few * d.few_stride;
  const T* many[kDotsAtOnce];
  OL_UNROLL for (int j = 0; j < kDotsAtOnce; ++j) {
    many[j] = d.many + (first_many + (j < count ? j : 0)) * d.many_stride;
  }
  Vec<T> sums[Few][kDotsAtOnce] = {};
  const auto step = [&](auto read) __attribute__((always_inline)) {
    Vec<T> left[Few];
    OL_UNROLL for (int i = 0; i < Few; ++i) left[i] = read(few + i * d.few_stride);
    OL_UNROLL for (int j = 0; j < kDotsAtOnce; ++j) {
      const Vec<T> right = read(many[j]);
      OL_UNROLL for (int i = 0; i < Few; ++i) sums[i][j] = fma(left[i], right, sums[i][j]);
    }
  };
  const int64_t whole = d.depth - d.depth % kLanes<T>;
  if (whole < d.depth) step([&](const T* v) { return load_partial(v + whole, d.depth - whole); });
  for (int64_t k = 0; k < whole; k += kLanes<T>) step([k](const T* v) { return load(v + k); });

  T* target = d.sums + first_few * d.sums_per_few + first_many * d.sums_per_many;
  OL_UNROLL for (int j = 0; j < kDotsAtOnce; ++j) {
    if (j >= count) break;
    OL_UNROLL for (int i = 0; i < Few; ++i) {
      target[i * d.sums_per_few + j * d.sums_per_many] = reduce_add(sums[i][j]);
    }
  }
}

template <class T>
void multiply_dots(const Dots<T>& d) {
  for (int64_t j = 0; j < d.many_count; j += kDotsAtOnce) {
    int64_t i = 0;
    for (; i + 3 <= d.few_count && d.few_count - i != 4; i += 3) multiply_dot_tile<T, 3>(d, i, j);
    for (; i + 2 <= d.few_count; i += 2) multiply_dot_tile<T, 2>(d, i, j);
    if (i < d.few_count) multiply_dot_tile<T, 1>(d, i, j);
  }
}

// Sixteen bytes from each of several rows, `stride` apart, side by side.
template <class T, int Lanes>
OL_INLINE Vec<T, Lanes> load_pieces(const T* source, int64_t stride) {
  if constexpr (Lanes * sizeof(T) == 16) {
    return load<T, Lanes>(source);
  } else {
    return concatenate(load_pieces<T, Lanes / 2>(source, stride),
                       load_pieces<T, Lanes / 2>(source + Lanes * sizeof(T) / 32 * stride, stride));
  }
}

// Turns a vector's worth of columns, sixteen bytes of each, into rows of a panel.
template <class T>
OL_INLINE void transpose_piece(const T* source, int64_t stride, T* target) {
  constexpr int kPiece = 16 / sizeof(T);
  Vec<T> v[kPiece], next[kPiece];
  OL_UNROLL for (int i = 0; i < kPiece; ++i) {
    v[i] = load_pieces<T, kLanes<T>>(source + i * stride, kPiece * stride);
  }
  OL_UNROLL for (int round = 0; round < kPiece / 2; ++round) {
    OL_UNROLL for (int i = 0; i < kPiece / 2; ++i) {
      next[2 * i] = zip<0>(v[i], v[i + kPiece / 2], CountUp<kLanes<T>>());
      next[2 * i + 1] = zip<1>(v[i], v[i + kPiece / 2], CountUp<kLanes<T>>());
    }
    OL_UNROLL for (int i = 0; i < kPiece; ++i) v[i] = next[i];
  }
  OL_UNROLL for (int i = 0; i < kPiece; ++i) store(target + i * kWidth<T>, v[i]);
}

template <class T>
void pack_rows(const T* b, int64_t stride, int64_t depth, int64_t columns, T* target) {
  constexpr int64_t kRowsAtOnce = 8;  // As many streams as a hardware prefetcher follows well.
  const int64_t whole = columns - columns % kWidth<T>;
  for (int64_t first = 0; first < depth && whole > 0; first += kRowsAtOnce) {
    const int64_t last = first + kRowsAtOnce < depth ? first + kRowsAtOnce : depth;
    for (int64_t j = 0; j < whole; j += kWidth<T>) {
      _Pragma("GCC unroll 1") for (int64_t k = first; k < last; ++k) {
        __builtin_prefetch(b + (k + kRowsAtOnce) * stride + j);
        OL_UNROLL for (int v = 0; v < kWidth<T>; v += kLanes<T>) {
          store(target + j * depth + k * kWidth<T> + v, load(b + k * stride + j + v));
        }
      }
    }
  }
  for (int64_t v = 0; v < kWidth<T> && whole < columns; v += kLanes<T>) {
    const int64_t count = columns - whole - v < kLanes<T> ? columns - whole - v : kLanes<T>;
    for (int64_t k = 0; k < depth; ++k) {
      store(target + whole * depth + k * kWidth<T> + v,
            count > 0 ? load_partial(b + k * stride + whole + v, count) : Vec<T>{});
    }
  }
}

template <class T>
void pack_panels(const Matrix<T>& b, int64_t depth, int64_t columns, T* target) {
  if (b.column_stride == 1) return pack_rows(b.data, b.row_stride, depth, columns, target);
  constexpr int kPiece = 16 / sizeof(T);
  const int64_t stride = b.column_stride;
  for (int64_t j = 0; j < round_up(columns, kWidth<T>); j += kLanes<T>) {
    T* lanes = target + j / kWidth<T> * kWidth<T> * depth + j % kWidth<T>;
    const int64_t count = columns - j < kLanes<T> ? columns - j : kLanes<T>;
    int64_t k = 0;
    if (b.row_stride == 1 && count == kLanes<T>) {
      for (; k + kPiece <= depth; k += kPiece) {
        transpose_piece(b.data + j * stride + k, stride, lanes + k * kWidth<T>);
      }
    }
    for (; k < depth; ++k) {
      store(lanes + k * kWidth<T>, Vec<T>{});
      _Pragma("GCC unroll 1") for (int64_t i = 0; i < count; ++i) {
        lanes[k * kWidth<T> + i] = b.data[k * b.row_stride + (j + i) * stride];
      }
    }
  }
}

}  // namespace

template <class T>
const GemmLoops<T>& gemm_loops() {
  static constexpr GemmLoops<T> kLoops = {kWidth<T>, multiply_strip<T>, multiply_dots<T>,
                                          pack_panels<T>, finish<T>};
  return kLoops;
}

template const GemmLoops<float>& gemm_loops();
template const GemmLoops<double>& gemm_loops();

}  // namespace onnx_light::OL_ISA
