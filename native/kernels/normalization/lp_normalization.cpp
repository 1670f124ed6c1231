#include "core/kernel.h"
#include "kernels/normalization/standardize.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/reduced_sets.h"

namespace onnx_light {
namespace {

// For a line whose norm is zero, or too small or too large to be summed in T.
template <class T>
void normalize_scaled(const Tensor& x, const ReducedSets& lines, int64_t line, int64_t p, T* y) {
  const ScaledSum scaled = scaled_power_sum(x, lines, line, p);
  const double norm = p == 1 ? scaled.sum : __builtin_sqrt(scaled.sum);
  lines.for_each_run(line, [&](int64_t offset, int64_t step, int64_t count) {
    for (; count > 0; --count, offset += step) {
      y[offset] = norm == 0 ? 0 : x.raw<T>()[offset] / scaled.unit / norm;
    }
  });
}

template <class T>
void divide_by_norms(const Context& ctx, const Tensor& x, const Shape& axes, int64_t p, Tensor& y) {
  const Tensor norms = p == 1 ? fold_axes(ctx, x, axes, Fold::AbsSum)
                              : fold_axes(ctx, x, axes, Fold::SquareSum, Finish::SquareRoot);
  const Tensor zeros = Tensor::zeros(x.dtype(), norms.shape());
  Tensor factor(x.dtype(), norms.shape());
  for (int64_t i = 0; i < norms.size(); ++i) factor.raw<T>()[i] = 1 / norms.raw<T>()[i];
  rescale(ctx, x, {zeros, factor, zeros}, norms.shape(), y);
  const ReducedSets lines(x.shape(), axes);
  for (int64_t i = 0; i < norms.size(); ++i) {
    if (!is_reliable_norm(norms.raw<T>()[i])) normalize_scaled(x, lines, i, p, y.raw<T>());
  }
}

void lp_normalization(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape axes = {normalize_axis(ctx.node().get_int("axis", -1), x.rank())};
  const int64_t p = ctx.node().get_int("p", 2);
  OL_CHECK(p == 1 || p == 2, "p must be 1 or 2, not ", p);
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  if (x.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() { divide_by_norms<T>(ctx, x, axes, p, y); });
}

OL_REGISTER(KernelDef("LpNormalization", 1)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(lp_normalization));

}  // namespace
}  // namespace onnx_light
