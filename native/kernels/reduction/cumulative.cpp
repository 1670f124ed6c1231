// CumSum and CumProd. Each line is accumulated strictly in order, so the work that can overlap is
// that of different lines.
#include "core/kernel.h"
#include "kernels/reduction/axis_split.h"

namespace onnx_light {
namespace {

// Whole rows read best. The row above still has to come from the second-level cache.
constexpr int64_t kWidestTile = 16384;

template <class T, bool IsProduct>
struct Scan {
  const T* x;
  T* y;
  int64_t length;  // How many elements of each line are accumulated.
  int64_t step;    // From one of them to the next; negative in reverse.

  static T combine(T total, T next) { return IsProduct ? total * next : total + next; }

  // Several rows at once hide the latency of the operation.
  template <int Rows>
  void rows(int64_t at, int64_t row_step) const {
    T totals[Rows];
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) y[at + r * row_step] = totals[r] = x[at + r * row_step];
    for (int64_t i = 1; i < length; ++i) {
      at += step;
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) totals[r] = combine(totals[r], x[at + r * row_step]);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) y[at + r * row_step] = totals[r];
    }
  }

  // Memory sets the pace here, so the vectors that every CPU has are wide enough.
  void columns(int64_t at, int64_t width) const {
    typedef T Vector __attribute__((vector_size(16), aligned(sizeof(T)), may_alias));
    constexpr int64_t kLanes = 16 / sizeof(T);
    __builtin_memcpy(y + at, x + at, width * sizeof(T));
    for (int64_t i = 1; i < length; ++i, at += step) {
      const T *above = y + at, *in = x + at + step;
      T* out = y + at + step;
      int64_t c = 0;
#pragma GCC unroll 2
      for (; c + kLanes <= width; c += kLanes) {
        const Vector total = *reinterpret_cast<const Vector*>(above + c);
        const Vector next = *reinterpret_cast<const Vector*>(in + c);
        *reinterpret_cast<Vector*>(out + c) = IsProduct ? total * next : total + next;
      }
      for (; c < width; ++c) out[c] = combine(above[c], in[c]);
    }
  }
};

template <class T, bool IsProduct>
void accumulate(const Context& ctx, const T* x, AxisSplit split, T* y) {
  const bool reverse = ctx.node().get_int("reverse", 0);
  const bool exclusive = ctx.node().get_int("exclusive", 0);
  const int64_t first = reverse ? (split.length - 1) * split.inner : 0;
  const int64_t step = reverse ? -split.inner : split.inner;
  if (exclusive) {
    for (int64_t slab = 0; slab < split.outer; ++slab) {
      std::fill_n(y + slab * split.length * split.inner + first, split.inner, T(IsProduct));
    }
    if (split.length == 1) return;
  }
  // An exclusive scan is an inclusive one, written one step further.
  const Scan<T, IsProduct> scan = {x + first, y + first + (exclusive ? step : 0),
                                   split.length - exclusive, step};
  if (split.inner > 1) {
    return split.for_each_tile(
        ctx, [&](const AxisSplit::Tile& tile) { scan.columns(tile.offset, tile.width); },
        kWidestTile);
  }
  ctx.parallel_for(split.outer, split.length, [&](int64_t row, int64_t end) {
    for (; row + 4 <= end; row += 4) scan.template rows<4>(row * split.length, split.length);
    for (; row < end; ++row) scan.template rows<1>(row * split.length, 0);
  });
}

template <bool IsProduct>
void cumulative(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const AxisSplit split = AxisSplit::at(x.shape(), ctx.input(1).to_int());
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  if (x.size() == 0) return;
  // Wrapping sums and products have the same bits, signed or not.
  const DType type = kFloats.contains(x.dtype()) ? x.dtype()
                     : x.item_size() == 4        ? DType::UInt32
                                                 : DType::UInt64;
  dispatch<float, double, uint32_t, uint64_t>(
      type, [&]<class T>() { accumulate<T, IsProduct>(ctx, x.raw<T>(), split, y.raw<T>()); });
}

KernelDef definition(const char* op_type, int first_opset) {
  return KernelDef(op_type, first_opset)
      .types(kFloats | DType::Int32 | DType::Int64 | DType::UInt32 | DType::UInt64)
      .widen(kHalves, DType::Float)
      .parallel(32768);
}

OL_REGISTER(definition("CumSum", 11).run(cumulative<false>));
OL_REGISTER(definition("CumProd", 26).run(cumulative<true>));

}  // namespace
}  // namespace onnx_light
