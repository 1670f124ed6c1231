// ArgMax, ArgMin, and Hardmax, which is ArgMax written as one-hot lines.
#include "kernels/reduction/arg_extreme.h"

#include "core/kernel.h"
#include "kernels/normalization/softmax.h"
#include "kernels/sorting/order.h"

namespace onnx_light {
namespace {

void find_extremes(const Context& ctx, const Tensor& input, AxisSplit split, Extreme wanted,
                   int64_t* y) {
  const Tensor x = comparable(ctx, input);
  const ArgExtremeLoops loops = arg_extreme_loops(x.dtype(), ctx.isa());
  const int64_t size = x.item_size();
  if (split.inner == 1) {
    return ctx.parallel_for(split.outer, split.length, [&](int64_t begin, int64_t end) {
      loops.rows(wanted, x.raw() + begin * split.length * size, end - begin, split.length,
                 y + begin);
    });
  }
  if (size == 4 && split.length > INT32_MAX) unsupported("an outer axis of 2^31 elements or more");
  split.for_each_tile(ctx, [&](const AxisSplit::Tile& tile) {
    loops.columns(wanted, x.raw() + tile.offset * size, split.length, split.inner, tile.width,
                  y + tile.line);
  });
}

void arg_extreme(Context& ctx, bool smallest) {
  const Tensor& x = ctx.input(0);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  Shape shape = x.shape();
  shape[axis] = 1;
  if (!ctx.node().get_int("keepdims", 1)) shape.erase(axis);
  Tensor& y = ctx.output(0, DType::Int64, shape);
  if (y.size() == 0) return;
  OL_CHECK(x.dim(axis) > 0, "axis ", axis, " of shape ", x.shape(), " has no element to pick");
  const Extreme wanted = {smallest, ctx.node().get_int("select_last_index", 0) != 0};
  find_extremes(ctx, x, AxisSplit::at(x.shape(), axis), wanted, y.data<int64_t>());
}

void arg_max(Context& ctx) { arg_extreme(ctx, false); }

void arg_min(Context& ctx) { arg_extreme(ctx, true); }

void hardmax(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const AxisSplit split = softmax_lines(ctx, x.shape());
  if (x.size() == 0) return ctx.set_output(0, x);
  Scratch<int64_t> positions(split.lines());
  find_extremes(ctx, x, split, {.smallest = false, .last = false}, positions.data());
  Tensor& y = ctx.output_in_place(0, x.dtype(), x.shape());
  ctx.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    __builtin_memset(y.raw() + begin * y.item_size(), 0, (end - begin) * y.item_size());
  });
  const Tensor one = Tensor::scalar(y.dtype(), 1);
  dispatch_by_size(y.dtype(), [&]<class T>() {
    for (int64_t line = 0; line < split.lines(); ++line) {
      y.raw<T>()[split.offset_of(line) + positions[line] * split.inner] = *one.raw<T>();
    }
  });
}

OL_REGISTER(KernelDef("ArgMax", 1).types(kNumbers).parallel().run(arg_max));
OL_REGISTER(KernelDef("ArgMin", 1).types(kNumbers).parallel().run(arg_min));
OL_REGISTER(KernelDef("Hardmax", 1).types(kFloats).parallel().run(hardmax));

}  // namespace
}  // namespace onnx_light
