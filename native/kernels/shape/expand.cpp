// Expand and Tile: both read their input with some strides of zero.
#include "core/kernel.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

void run_expand(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape shape = broadcast_shapes(x.shape(), ctx.input(1).to_ints());
  ctx.set_output(0, strided_copy(ctx, x, 0, shape, broadcast_strides(x.shape(), shape)));
}

void run_tile(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape repeats = ctx.input(1).to_ints();
  OL_CHECK(repeats.size() == x.rank(), "repeats ", repeats, " do not suit shape ", x.shape());
  const Shape source_strides = contiguous_strides(x.shape());
  Shape shape, paired_shape, paired_strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    OL_CHECK(repeats[axis] >= 0, "repeats ", repeats, " cannot be negative");
    shape.push_back(checked_mul(repeats[axis], x.shape()[axis]));
    if (repeats[axis] != 1) paired_shape.push_back(repeats[axis]), paired_strides.push_back(0);
    paired_shape.push_back(x.shape()[axis]), paired_strides.push_back(source_strides[axis]);
  }
  ctx.set_output(0, strided_copy(ctx, x, 0, paired_shape, paired_strides).reshaped(shape));
}

OL_REGISTER(KernelDef("Expand", 8).types(kAllTypes).parallel().run(run_expand));
OL_REGISTER(KernelDef("Tile", 6).types(kAllTypes).parallel().run(run_tile));

}  // namespace
}  // namespace onnx_light
