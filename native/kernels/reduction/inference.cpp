// The types and shapes of reductions.
#include "graph/inference.h"

namespace onnx_light {
namespace {

void drop_axes(Inference& f, const Shape& given) {
  const Shape &x = f.shape(0), axes = normalize_axes(given, x.size());
  const bool keeps = f.node.get_int("keepdims", 1);
  Shape shape;
  for (int64_t axis = 0; axis < x.size(); ++axis) {
    const bool is_reduced = axes.empty() || axes.contains(axis);
    if (!is_reduced || keeps) shape.push_back(is_reduced ? 1 : x[axis]);
  }
  f.set_shape(0, shape);
}

void reduce(Inference& f) {
  f.set_type(0, f.type(0));
  const auto axes = f.argument("axes", 1);
  if (!axes || !f.has_shape(0)) return;
  const bool is_no_op = axes->empty() && f.node.get_int("noop_with_empty_axes", 0);
  is_no_op ? f.set_shape(0, f.shape(0)) : drop_axes(f, *axes);
}

void arg_extreme(Inference& f) {
  f.set_type(0, DType::Int64);
  if (f.has_shape(0)) drop_axes(f, {f.node.get_int("axis", 0)});
}

void global_pool(Inference& f) {
  f.set_type(0, f.type(0));
  if (!f.has_shape(0) || f.node.get_int("channels_last", 0)) return;
  Shape shape = f.shape(0).slice(0, 2);
  shape.resize(f.shape(0).size(), 1);
  f.set_shape(0, shape);
}

OL_INFER("",
         "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
         "ReduceProd ReduceSum ReduceSumSquare",
         reduce);
OL_INFER("", "ArgMax ArgMin", arg_extreme);
OL_INFER("", "GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool);
OL_INFER("com.microsoft", "QLinearGlobalAveragePool", global_pool);
OL_INFER("", "TopK", [](Inference& f) { f.set_type(0, f.type(0)), f.set_type(1, DType::Int64); });

}  // namespace
}  // namespace onnx_light
