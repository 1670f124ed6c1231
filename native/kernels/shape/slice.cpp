#include "kernels/shape/arguments.h"
#include "kernels/shape/span.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

void run_slice(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape starts = ints_argument(ctx, "starts", 1, 10);
  const Shape ends = ints_argument(ctx, "ends", 2, 10);
  Shape axes = ints_argument(ctx, "axes", 3, 10), steps = ints_argument(ctx, "steps", 4, 10);
  const int64_t count = starts.size();
  axes = normalize_axes(axes.empty() ? all_axes(count) : axes, x.rank());
  if (steps.empty()) steps.resize(count, 1);
  OL_CHECK(ends.size() == count && axes.size() == count && steps.size() == count, "starts ", starts,
           ", ends ", ends, ", axes ", axes, " and steps ", steps, " differ in length");

  Shape shape = x.shape(), strides = contiguous_strides(shape);
  int64_t first = 0;
  for (int64_t i = 0; i < count; ++i) {
    OL_CHECK(steps[i] != 0, "a step cannot be 0");
    const int64_t axis = axes[i];
    const Span span = clamp_span(starts[i], ends[i], steps[i], shape[axis]);
    first += span.first * strides[axis];
    shape[axis] = span.count;
    if (span.count > 1) strides[axis] *= steps[i];
  }
  ctx.set_output(0, strided_copy(ctx, x, first, shape, strides));
}

OL_REGISTER(KernelDef("Slice", 1).types(kAllTypes).parallel().run(run_slice));

}  // namespace
}  // namespace onnx_light
