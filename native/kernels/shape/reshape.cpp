// The operators that read or change a shape and leave the data alone. Their results are views.
#include "kernels/shape/reshape.h"

#include "kernels/shape/arguments.h"
#include "kernels/shape/span.h"

namespace onnx_light {

Shape reshaped_shape(const Node& node, const Shape& from, const Shape& wanted) {
  const bool zero_copies = !node.get_int("allowzero", 0);
  Shape shape = wanted;
  int64_t inferred = -1;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      OL_CHECK(inferred < 0, "shape ", wanted, " has more than one -1");
      inferred = axis;
      shape[axis] = 1;
    } else if (shape[axis] == 0 && zero_copies) {
      OL_CHECK(axis < from.size(), "shape ", wanted, " copies a dimension that ", from, " lacks");
      shape[axis] = from[axis];
    }
  }
  if (inferred >= 0) {
    const int64_t known = shape.product();
    OL_CHECK(known > 0 && from.product() % known == 0, "cannot reshape ", from, " to ", wanted);
    shape[inferred] = from.product() / known;
  }
  OL_CHECK(shape.product() == from.product(), "cannot reshape ", from, " to ", wanted);
  return shape;
}

namespace {

void run_shape(Context& ctx) {
  const Shape& shape = ctx.input(0).shape();
  const Node& node = ctx.node();
  const Span span =
      clamp_span(node.get_int("start", 0), node.get_int("end", shape.size()), 1, shape.size());
  ctx.set_output(0, Tensor::from_ints(shape.slice(span.first, span.first + span.count)));
}

void run_size(Context& ctx) {
  *ctx.output(0, DType::Int64, {}).data<int64_t>() = ctx.input(0).size();
}

void run_reshape(Context& ctx) {
  const Tensor& x = ctx.input(0);
  ctx.set_output(0, x.reshaped(reshaped_shape(ctx.node(), x.shape(), ctx.input(1).to_ints())));
}

void run_flatten(Context& ctx) {
  const Tensor& x = ctx.input(0);
  int64_t axis = ctx.node().get_int("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  ctx.set_output(0, x.reshaped({x.shape().product(0, axis), x.shape().product(axis, x.rank())}));
}

void run_squeeze(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape axes = normalize_axes(ints_argument(ctx, "axes", 1, 13), x.rank());
  const bool squeezes_all = axes.empty() && !ctx.has_input(1);
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    if (axes.contains(axis)) {
      OL_CHECK(extent == 1, "axis ", axis, " of shape ", x.shape(), " is not of size 1");
    } else if (!squeezes_all || extent != 1) {
      shape.push_back(extent);
    }
  }
  ctx.set_output(0, x.reshaped(shape));
}

void run_unsqueeze(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape given = ints_argument(ctx, "axes", 1, 13);
  const int64_t rank = x.rank() + given.size();
  const Shape axes = normalize_axes(given, rank);
  Shape shape;
  for (int64_t axis = 0, kept = 0; axis < rank; ++axis) {
    shape.push_back(axes.contains(axis) ? 1 : x.shape()[kept++]);
  }
  ctx.set_output(0, x.reshaped(shape));
}

OL_REGISTER(KernelDef("Shape", 1).types(kAllTypes).run(run_shape));
OL_REGISTER(KernelDef("Size", 1).types(kAllTypes).run(run_size));
OL_REGISTER(KernelDef("Reshape", 5).types(kAllTypes).run(run_reshape));
OL_REGISTER(KernelDef("Flatten", 1).types(kAllTypes).run(run_flatten));
OL_REGISTER(KernelDef("Squeeze", 1).types(kAllTypes).run(run_squeeze));
OL_REGISTER(KernelDef("Unsqueeze", 1).types(kAllTypes).run(run_unsqueeze));

}  // namespace
}  // namespace onnx_light
