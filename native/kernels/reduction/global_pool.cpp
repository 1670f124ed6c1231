// GlobalAveragePool, GlobalMaxPool and GlobalLpPool: reductions over the spatial axes.
#include "core/kernel.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/reduced_sets.h"

namespace onnx_light {
namespace {

Shape spatial_axes(const Tensor& x) {
  OL_CHECK(x.rank() >= 2, "the input needs a batch and a channel axis, but has shape ", x.shape());
  return axis_range(2, x.rank());
}

void pool(Context& ctx, Fold fold, Finish finish = Finish::None) {
  const Tensor& x = ctx.input(0);
  ctx.set_output(0, reduce_axes(ctx, x, spatial_axes(x), fold, finish));
}

void average_pool(Context& ctx) { pool(ctx, Fold::Sum, Finish::Divide); }

void max_pool(Context& ctx) { pool(ctx, Fold::Max); }

void lp_pool(Context& ctx) {
  const int64_t p = ctx.node().get_int("p", 2);
  OL_CHECK(p >= 1, "p must be at least 1, not ", p);
  if (p == 1) return pool(ctx, Fold::AbsSum);
  if (p == 2) return pool(ctx, Fold::SquareSum, Finish::SquareRoot);
  const Tensor& x = ctx.input(0);
  const ReducedSets sets(x.shape(), spatial_axes(x));
  Tensor norms(DType::Double, sets.kept_shape());
  ctx.parallel_for(sets.count(), sets.set_size(), [&](int64_t begin, int64_t end) {
    for (int64_t set = begin; set < end; ++set) {
      const auto [unit, sum] = scaled_power_sum(x, sets, set, p);
      norms.raw<double>()[set] = unit * __builtin_pow(sum, 1.0 / p);
    }
  });
  ctx.set_output(0, ctx.cast(norms, x.dtype()));
}

OL_REGISTER(KernelDef("GlobalAveragePool", 1).types(kFloats).parallel().run(average_pool));
OL_REGISTER(KernelDef("GlobalMaxPool", 1).types(kFloats).parallel().run(max_pool));
OL_REGISTER(KernelDef("GlobalLpPool", 2)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(lp_pool));

}  // namespace
}  // namespace onnx_light
