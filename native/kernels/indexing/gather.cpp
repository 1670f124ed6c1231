// Gather, GatherElements, GatherND and ReverseSequence.
#include "kernels/indexing/gather.h"

#include "core/strided.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

void run_gather(Context& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const AroundAxis around(x.shape(), axis);
  const AxisIndices locate(ctx, indices, around.extent, around.inner);
  Shape shape = x.shape().slice(0, axis);
  shape.append(indices.shape());
  shape.append(x.shape().slice(axis + 1, x.rank()));
  Tensor& y = ctx.output(0, x.dtype(), shape);
  if (around.outer == 1) return gather_located(ctx, x, locate, indices.size(), around.inner, y);
  Scratch<int64_t> positions(indices.size());
  locate(0, indices.size(), positions.data());
  gather_along_axis(ctx, x, around, positions.data(), indices.size(), y);
}

// In one pass, so that waiting for the indices and waiting for the data overlap.
template <class T, class Index>
void pick_elements(const char* __restrict source, int64_t step, const Index* indices,
                   AroundAxis axis, char* __restrict target, int64_t count) {
  for (int64_t i = 0; i < count; ++i, source += step * sizeof(T)) {
    const int64_t position = resolve_index(indices[i], axis.extent) * axis.inner;
    __builtin_memcpy(target + i * sizeof(T), source + position * sizeof(T), sizeof(T));
  }
}

// Along the last axis. Picks in no order would each wait for memory, so the next row is fetched.
template <class T, class Index>
void pick_from_row(const char* __restrict row, const Index* indices, int64_t extent,
                   char* __restrict target, int64_t count) {
  constexpr int64_t kPerLine = 64 / sizeof(T);
  for (int64_t first = 0; first < count; first += kPerLine) {
    if (first < extent) __builtin_prefetch(row + (extent + first) * sizeof(T));
    const int64_t end = std::min(count, first + kPerLine);
#pragma GCC unroll 4
    for (int64_t i = first; i < end; ++i) {
      int64_t position = indices[i];
      if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(extent)) [[unlikely]] {
        position = resolve_index(position, extent);
      }
      __builtin_memcpy(target + i * sizeof(T), row + position * sizeof(T), sizeof(T));
    }
  }
}

void run_gather_elements(Context& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const ElementIndices locate(ctx, indices, x.shape(), axis);
  Tensor& y = ctx.output(0, x.dtype(), indices.shape());
  if (x.dtype() == DType::String) return gather_located(ctx, x, locate, y.size(), 1, y);
  const AroundAxis around(x.shape(), axis);
  const StridedLoop loop(y.shape(), {locate.other_strides()});
  const auto pick_run = [&](int64_t at, const int64_t* offsets, int64_t count) {
    dispatch_by_size(x.dtype(), [&]<class T>() {
      dispatch<int64_t, int32_t>(indices.dtype(), [&]<class Index>() {
        const char* source = x.raw() + offsets[0] * sizeof(T);
        const Index* picks = indices.raw<Index>() + at;
        char* target = y.raw() + at * sizeof(T);
        if (loop.step(0) == 0 && around.inner == 1) {
          return pick_from_row<T>(source, picks, around.extent, target, count);
        }
        pick_elements<T>(source, loop.step(0), picks, around, target, count);
      });
    });
  };
  ctx.parallel_for(y.size(),
                   [&](int64_t begin, int64_t end) { loop.for_each_run(begin, end, pick_run); });
}

void run_gather_nd(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const TupleIndices tuples(ctx.input(1), x.shape(), ctx.node().get_int("batch_dims", 0));
  Tensor& y = ctx.output(0, x.dtype(), tuples.selected_shape());
  if (y.size() == 0 && ctx.input(1).size() == 0) return;
  gather_located(ctx, x, tuples, tuples.count(), tuples.width(), y);
}

void run_reverse_sequence(Context& ctx) {
  const Tensor &x = ctx.input(0), &given = ctx.input(1);
  const int64_t batch_axis = ctx.node().get_int("batch_axis", 1);
  const int64_t time_axis = ctx.node().get_int("time_axis", 0);
  OL_CHECK((batch_axis == 0 || batch_axis == 1) && time_axis == 1 - batch_axis,
           "batch_axis and time_axis must be 0 and 1, not ", batch_axis, " and ", time_axis);
  OL_CHECK(x.rank() >= 2 && given.shape() == Shape{x.shape()[batch_axis]},
           "sequence_lens of shape ", given.shape(), " do not suit an input of shape ", x.shape());
  const int64_t* lengths = given.data<int64_t>();
  for (int64_t i = 0; i < given.size(); ++i) {
    OL_CHECK(lengths[i] >= 0 && lengths[i] <= x.shape()[time_axis], "a sequence of length ",
             lengths[i], " does not fit in ", x.shape()[time_axis], " steps");
  }
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  if (y.size() == 0) return;
  const Shape strides = contiguous_strides(x.shape());
  const int64_t columns = x.shape()[1];
  const auto locate = [&](int64_t first, int64_t count, int64_t* positions) {
    int64_t place[] = {first / columns, first % columns};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t batch = place[batch_axis], time = place[time_axis];
      const int64_t from = time < lengths[batch] ? lengths[batch] - 1 - time : time;
      positions[i] = batch * strides[batch_axis] + from * strides[time_axis];
      if (++place[1] == columns) place[1] = 0, ++place[0];
    }
  };
  gather_located(ctx, x, locate, x.shape().product(0, 2), strides[1], y);
}

// Each element costs an index and often a cache miss, so fewer of them repay a second thread.
constexpr int64_t kMinimumIndexed = kDefaultMinimumElements / 4;

OL_REGISTER(KernelDef("Gather", 1).types(kAllTypes).parallel().run(run_gather));
OL_REGISTER(KernelDef("GatherElements", 11)
                .types(kAllTypes)
                .parallel(kMinimumIndexed)
                .run(run_gather_elements));
OL_REGISTER(
    KernelDef("GatherND", 11).types(kAllTypes).parallel(kMinimumIndexed).run(run_gather_nd));
OL_REGISTER(KernelDef("ReverseSequence", 10).types(kAllTypes).parallel().run(run_reverse_sequence));

}  // namespace

void gather_located(const NodeScope& scope, const Tensor& x, Locator locate, int64_t rows,
                    int64_t width, Tensor& y) {
  scope.parallel_for(rows, width, [&](int64_t begin, int64_t end) {
    const Mover mover(scope, y);
    for_each_located(locate, begin, end, [&](int64_t first, int64_t count, int64_t* positions) {
      mover.gather_rows(x.raw(), positions, element_at(y, first * width), count, width);
    });
  });
}

void gather_along_axis(const NodeScope& scope, const Tensor& x, const AroundAxis& axis,
                       const int64_t* positions, int64_t count, Tensor& y) {
  if (y.size() == 0) return;
  const int64_t slice = axis.extent * axis.inner;
  // A short list is repeated for several slices, so that one call of the inner loop moves them all.
  const int64_t slices_at_once = std::min(axis.outer, kPositionsAtOnce / 4 / count);
  int64_t repeated[kPositionsAtOnce / 4];
  if (slices_at_once > 1) {
    for (int64_t i = 0; i < slices_at_once * count; ++i) {
      repeated[i] = i < count ? positions[i] : repeated[i - count] + slice;
    }
    positions = repeated;
  }
  scope.parallel_for(axis.outer * count, axis.inner, [&](int64_t begin, int64_t end) {
    const Mover mover(scope, y);
    for_each_band(begin, end, count, slices_at_once, [&](const Band& band) {
      mover.gather_rows(element_at(x, band.row * slice), positions + band.begin,
                        element_at(y, (band.row * count + band.begin) * axis.inner),
                        band.rows * (band.end - band.begin), axis.inner);
    });
  });
}

}  // namespace onnx_light
