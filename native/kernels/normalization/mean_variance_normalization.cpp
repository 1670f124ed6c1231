#include "core/kernel.h"
#include "kernels/normalization/standardize.h"
#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

Shape normalized_axes(const Node& node, int64_t rank) {
  const Shape axes = node.has("axes") ? node.get_ints("axes") : Shape{0, 2, 3};
  return axes.empty() ? axis_range(0, rank) : normalize_axes(axes, rank);
}

void mean_variance_normalization(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape axes = normalized_axes(ctx.node(), x.rank());
  if (x.size() == 0) return ctx.set_output(0, x);
  const double epsilon = ctx.node().get_float("epsilon", 1e-9f);
  const Statistics statistics = measure_statistics(ctx, x, axes);
  const Tensor &mean = statistics.mean, &variance = statistics.variance;
  Tensor factor(x.dtype(), mean.shape());
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < factor.size(); ++i) {
      factor.raw<T>()[i] = 1 / (__builtin_sqrt(variance.raw<T>()[i]) + epsilon);
    }
  });
  rescale(ctx, x, {mean, factor, Tensor::zeros(x.dtype(), mean.shape())}, mean.shape(),
          ctx.output_in_place(0, x.dtype(), x.shape()));
}

OL_REGISTER(KernelDef("MeanVarianceNormalization", 9)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(mean_variance_normalization));

}  // namespace
}  // namespace onnx_light
