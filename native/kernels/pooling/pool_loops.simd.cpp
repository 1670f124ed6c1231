#include "kernels/pooling/pool_loops.h"

#include "kernels/convolution/staged_row.h"

namespace onnx_light::OL_ISA {
namespace {

template <Pooling Kind, class T>
constexpr T kPadding = Kind == Pooling::Maximum ? -__builtin_inf() : 0;

// Combines read(0) up to read(count - 1). A `Count` above zero is that count, known in advance.
template <Pooling Kind, int Count, class Read>
OL_INLINE auto fold(int64_t count, Read read) {
  auto result = read(0);
  if (Count) count = Count;
  for (int64_t i = 1; i < count; ++i) {
    result = Kind == Pooling::Maximum ? max_or_nan(result, read(i)) : result + read(i);
  }
  return result;
}

// The usual windows are two or three wide. Only float gets loops of its own for them.
template <class T, class Body>
OL_INLINE void with_count(int64_t count, Body body) {
  if constexpr (std::is_same_v<T, float>) {
    if (count == 3) return body.template operator()<3>();
    if (count == 2) return body.template operator()<2>();
  }
  body.template operator()<0>();
}

// A copy of the first entries of a table, which no store can change, and so stays in registers.
template <int Count>
struct Offsets {
  OL_INLINE explicit Offsets(const int64_t* all) : table(all) {
    for (int i = 0; i < Count; ++i) copy[i] = all[i];
  }
  OL_INLINE int64_t operator[](int64_t i) const { return Count ? copy[i] : table[i]; }

  const int64_t* table;
  int64_t copy[Count + 1];
};

template <Pooling Kind, class V>
OL_INLINE V term(V v) {
  return Kind == Pooling::Norm ? v * v : v;
}

// For a row at either end of the tensor, or one whose windows hold only padding.
template <Pooling Kind, int Stride, class T>
[[gnu::noinline, gnu::cold]] void fold_edge_row(const PoolProblem<T>& p, int64_t plane,
                                                const int64_t* sources, int64_t count, T* target) {
  stage_row<Stride>(p.row, kPadding<Kind, T>, target, [&](int64_t column) {
    if (count == 0) return splat(kPadding<Kind, T>);
    return fold<Kind, 0>(count, [&](int64_t i) {
      return term<Kind>(load_clipped(p.x, plane + sources[i] + column));
    });
  });
}

template <Pooling Kind, int Stride, class T>
[[gnu::noinline]] void fold_rows(const PoolProblem<T>& p, int64_t first, int64_t rows, T* target) {
  constexpr int64_t kAhead = 2048 / sizeof(T);
  const RowLayout row = p.row;
  int64_t plane = first / p.output_rows * p.input_size, r = first % p.output_rows;
  for (; rows > 0; --rows, target += row.pitch()) {
    const int64_t *sources = p.sources + p.firsts[r], count = p.firsts[r + 1] - p.firsts[r];
    if (count > 0 && has_margins(row, p.x, plane + sources[0]) &&
        has_margins(row, p.x, plane + sources[count - 1])) {
      with_count<T>(Stride ? count : 0, [&]<int Count>() __attribute__((always_inline)) {
        const Offsets<Count> offsets(sources);
        stage_row<Stride>(row, kPadding<Kind, T>, target,
                          [&, x = p.x.data + plane](int64_t column) {
                            return fold<Kind, Count>(count, [&](int64_t i) {
                              if (Stride && i + Stride >= count)
                                __builtin_prefetch(x + column + offsets[i] + kAhead);
                              return term<Kind>(load(x + column + offsets[i]));
                            });
                          });
      });
    } else {
      fold_edge_row<Kind, Stride>(p, plane, sources, count, target);
    }
    if (++r == p.output_rows) r = 0, plane += p.input_size;
  }
}

// Vectors may hang over a row's end, but not past the row `end`, which is another thread's.
template <Pooling Kind, int Count, class T>
[[gnu::noinline]] void slide_rows(const PoolProblem<T>& p, int64_t first, int64_t rows, int64_t end,
                                  const T* staged) {
  const Offsets<Count> taps(p.taps);
  const int64_t width = p.row.output_width, pitch = p.row.pitch(), count = p.tap_count;
  const T* column_scales = p.column_scales;
  T *y = p.y + first * width, *limit = p.y + end * width;
  for (int64_t r = first % p.output_rows; rows > 0; --rows, y += width, staged += pitch) {
    const T row_scale = Kind == Pooling::Sum ? p.row_scales[r] : 1;
    for (int64_t i = 0; i < width; i += kLanes<T>) {
      Vec<T> v = fold<Kind, Count>(count, [&](int64_t t) { return load(staged + i + taps[t]); });
      if constexpr (Kind == Pooling::Sum) v *= load(column_scales + i) * row_scale;
      if constexpr (Kind == Pooling::Norm) v = sqrt(v);
      store_overhanging(y + i, v, limit - y - i);
    }
    if (++r == p.output_rows) r = 0;
  }
}

template <Pooling Kind, class T>
void pool_rows_by(const PoolProblem<T>& p, int64_t begin, int64_t end, T* staged, int64_t band) {
  for (int64_t first = begin; first < end; first += band) {
    const int64_t rows = least(band, end - first);
    with_vector_stride(p.row,
                       [&]<int Stride>() { fold_rows<Kind, Stride>(p, first, rows, staged); });
    with_count<T>(p.tap_count,
                  [&]<int Count>() { slide_rows<Kind, Count>(p, first, rows, end, staged); });
  }
}

}  // namespace

template <class T>
void pool_rows(const PoolProblem<T>& p, int64_t begin, int64_t end, T* staged, int64_t band) {
  (p.kind == Pooling::Maximum ? pool_rows_by<Pooling::Maximum, T>
   : p.kind == Pooling::Sum   ? pool_rows_by<Pooling::Sum, T>
                              : pool_rows_by<Pooling::Norm, T>)(p, begin, end, staged, band);
}

template void pool_rows(const PoolProblem<float>&, int64_t, int64_t, float*, int64_t);
template void pool_rows(const PoolProblem<double>&, int64_t, int64_t, double*, int64_t);

}  // namespace onnx_light::OL_ISA
