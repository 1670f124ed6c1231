// The ten Reduce operators. Their axes are an attribute in early opsets, and an input later.
#include "kernels/reduction/reduce.h"

#include "core/kernel.h"

namespace onnx_light {
namespace {

Shape reduced_axes(const Context& ctx, int64_t rank) {
  const Tensor* input = ctx.optional_input(1);
  const Shape axes = input ? input->to_ints() : ctx.node().get_ints("axes");
  if (!axes.empty()) return normalize_axes(axes, rank);
  return ctx.node().get_int("noop_with_empty_axes", 0) ? Shape() : axis_range(0, rank);
}

void reduce(Context& ctx, Fold fold, Finish finish) {
  const Tensor& x = ctx.input(0);
  const Shape axes = reduced_axes(ctx, x.rank());
  const Tensor y = reduce_axes(ctx, x, axes, fold, finish);
  if (ctx.node().get_int("keepdims", 1)) return ctx.set_output(0, y);
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis)) shape.push_back(x.dim(axis));
  }
  ctx.set_output(0, y.reshaped(shape));
}

template <Fold F, Finish Then = Finish::None>
KernelDef reduction(const char* op_type) {
  constexpr TypeSet kWide = kFloats | DType::Int32 | DType::Int64 | DType::UInt32 | DType::UInt64;
  constexpr TypeSet kBytes = DType::Int8 | DType::UInt8 | DType::Bool;
  return KernelDef(op_type, 1)
      .types(F == Fold::Max || F == Fold::Min ? kWide | kBytes : kWide)
      .parallel(F == Fold::LogSumExp ? 16384 : kDefaultMinimumElements)
      .run([](Context& ctx) { reduce(ctx, F, Then); });
}

OL_REGISTER(reduction<Fold::Sum>("ReduceSum"));
OL_REGISTER(reduction<Fold::Sum, Finish::Divide>("ReduceMean"));
OL_REGISTER(reduction<Fold::Sum, Finish::Logarithm>("ReduceLogSum"));
OL_REGISTER(reduction<Fold::AbsSum>("ReduceL1"));
OL_REGISTER(reduction<Fold::SquareSum>("ReduceSumSquare"));
OL_REGISTER(reduction<Fold::SquareSum, Finish::SquareRoot>("ReduceL2"));
OL_REGISTER(reduction<Fold::Product>("ReduceProd"));
OL_REGISTER(reduction<Fold::Max>("ReduceMax"));
OL_REGISTER(reduction<Fold::Min>("ReduceMin"));
OL_REGISTER(reduction<Fold::LogSumExp>("ReduceLogSumExp"));

}  // namespace
}  // namespace onnx_light
