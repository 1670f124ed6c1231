#include "kernels/reduction/fold.h"

#include "kernels/reduction/lanes.h"
#include "simd/math.h"

namespace onnx_light {
OL_SIMD_DECLARE(FoldLoops float_fold_loops(Fold fold));
OL_SIMD_DECLARE(void finish_floats(Finish finish, float* sums, int64_t count, float divisor));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

constexpr int64_t kBandRows = 8;
// The hardware's prefetcher stops at the end of each page.
constexpr int64_t kAheadBytes = 2048;

template <class T, Fold F>
struct Folding {
  static constexpr T kIdentity = F == Fold::Max   ? kLowest<T>
                                 : F == Fold::Min ? kHighest<T>
                                                  : T(F == Fold::Product);

  template <class... Count>
  OL_INLINE static Vec<T> term(const T* x, Count... count) {
    const Vec<T> v = load_or(x, kIdentity, count...);
    if constexpr (F == Fold::AbsSum) return abs(v);
    if constexpr (F == Fold::SquareSum) return v * v;
    return v;
  }

  static constexpr auto combine = [](auto a, auto b) {
    if constexpr (F == Fold::Max) return max_or_nan(a, b);
    if constexpr (F == Fold::Min) return min_or_nan(a, b);
    if constexpr (F == Fold::Product) return a * b;
    return a + b;
  };

  [[gnu::flatten]] static void rows(const void* source, int64_t rows, int64_t length, void* y) {
    const T* x = static_cast<const T*>(source);
    RowBatch<T> batch;
    for (int64_t first = 0; first < rows; first += kLanes<T>) {
      const int64_t taken = at_most(rows - first, kLanes<T>);
      for (int64_t r = 0; r < taken; ++r, x += length) {
        const auto at = [x](int64_t i, auto... count) {
          __builtin_prefetch(x + i + kAheadBytes / sizeof(T));
          return term(x + i, count...);
        };
        batch.rows[r] = fold_vectors(length, splat(kIdentity), at, combine);
      }
      store_partial(static_cast<T*>(y) + first, batch.totals(taken, combine), taken);
    }
  }

  template <class... Count>
  OL_INLINE static Vec<T> down(Vec<T> total, const T* x, int64_t length, int64_t stride,
                               Count... count) {
    // Rows that share a page defeat the prefetcher. Longer ones would only evict each other.
    const int64_t ahead = stride * sizeof(T) < 2048 ? kBandRows * stride : 0;
    const auto pair = [&](const T* p) {
      __builtin_prefetch(p + ahead);
      __builtin_prefetch(p + ahead + stride);
      return combine(term(p, count...), term(p + stride, count...));
    };
    for (; length >= 4; length -= 4, x += 4 * stride) {
      total = combine(total, combine(pair(x), pair(x + 2 * stride)));
    }
#pragma GCC unroll 1
    for (; length > 0; --length, x += stride) total = combine(total, term(x, count...));
    return total;
  }

  [[gnu::flatten]] static void columns(const void* source, int64_t length, int64_t stride,
                                       int64_t width, void* target) {
    T* y = static_cast<T*>(target);
    // Wide rows are read side by side, as few streams as the prefetcher follows. Narrow ones share
    // cache lines, so a register can go all the way down.
    const int64_t band = stride * sizeof(T) <= 128 ? length : kBandRows;
    for (int64_t first = 0; first < length; first += band) {
      const T* x = static_cast<const T*>(source) + first * stride;
      const int64_t height = at_most(length - first, band);
      for_each_vector<T>(width, [&](int64_t c, auto... count) {
        const Vec<T> above = first ? load_some(y + c, count...) : splat(kIdentity);
        store_some(y + c, down(above, x + c, height, stride, count...), count...);
      });
    }
  }

  static FoldLoops loops() { return {rows, columns}; }
};

template <class T>
FoldLoops extreme_loops(Fold fold) {
  return fold == Fold::Max ? Folding<T, Fold::Max>::loops() : Folding<T, Fold::Min>::loops();
}

template <class T>
FoldLoops loops_of(Fold fold) {
  if (fold == Fold::Sum) return Folding<T, Fold::Sum>::loops();
  if (fold == Fold::AbsSum) return Folding<T, Fold::AbsSum>::loops();
  if (fold == Fold::SquareSum) return Folding<T, Fold::SquareSum>::loops();
  if (fold == Fold::Product) return Folding<T, Fold::Product>::loops();
  return extreme_loops<T>(fold);
}

}  // namespace

FoldLoops float_fold_loops(Fold fold) { return loops_of<float>(fold); }

void finish_floats(Finish finish, float* sums, int64_t count, float divisor) {
  transform(sums, sums, count, [=](Floats v) {
    return finish == Finish::Divide ? v / divisor : finish == Finish::SquareRoot ? sqrt(v) : log(v);
  });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "kernels/normalization/softmax.h"

namespace onnx_light {

FoldLoops fold_loops(Fold fold, DType type, Isa isa) {
  if (fold == Fold::LogSumExp) return log_sum_exp_loops(type, isa);
  switch (type) {
    case DType::Float:
      return OL_SIMD(isa, float_fold_loops)(fold);
    case DType::Double:
      return baseline::loops_of<double>(fold);
    case DType::Int32:
      return baseline::loops_of<int32_t>(fold);
    case DType::Int64:
      return baseline::loops_of<int64_t>(fold);
    case DType::UInt64:
      if (fold == Fold::Max || fold == Fold::Min) return baseline::extreme_loops<uint64_t>(fold);
      // Wrapping sums and products have the same bits, signed or not.
      return baseline::loops_of<int64_t>(fold == Fold::AbsSum ? Fold::Sum : fold);
    default:
      unsupported_type(type);
  }
}

void finish_sums(Finish finish, DType type, Isa isa, void* sums, int64_t count, int64_t divisor) {
  if (type == DType::Float) {
    return OL_SIMD(isa, finish_floats)(finish, static_cast<float*>(sums), count, divisor);
  }
  for (double *y = static_cast<double*>(sums), *end = y + count; y < end; ++y) {
    *y = finish == Finish::Divide       ? *y / divisor
         : finish == Finish::SquareRoot ? __builtin_sqrt(*y)
                                        : __builtin_log(*y);
  }
}

}  // namespace onnx_light
#endif
