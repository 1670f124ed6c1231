// RotateHalf of the internal domain: x cos + [-second half of x, first half] sin, along the last
// axis. `x` is read through the transposition `perm`, if any, which keeps that axis.
#include "kernels/reduction/lanes.h"

namespace onnx_light {
OL_SIMD_DECLARE(void rotate_halves(const float* x, const float* cosines, const float* sines,
                                   int64_t half, float* y));

void OL_ISA::rotate_halves(const float* x, const float* cosines, const float* sines, int64_t half,
                           float* y) {
  for_each_vector<float>(half, [=](int64_t i, auto... some) {
    const auto at = [=](const float* values) { return load_some(values + i, some...); };
    const Floats first = at(x), second = at(x + half);
    store_some(y + i, first * at(cosines) - second * at(sines), some...);
    store_some(y + half + i, second * at(cosines + half) + first * at(sines + half), some...);
  });
}
}  // namespace onnx_light

#if OL_ONCE
#include "core/kernel.h"
#include "core/strided.h"

namespace onnx_light {
namespace {

void run_rotate_half(Context& ctx) {
  const Tensor &x = ctx.input(0), &cosines = ctx.input(1), &sines = ctx.input(2);
  const Shape &order = ctx.node().get_ints("perm"), stored = contiguous_strides(x.shape());
  Shape from = x.shape(), own = stored;
  for (int64_t axis = 0; axis < order.size(); ++axis) {
    from[axis] = x.dim(order[axis]), own[axis] = stored[order[axis]];
  }
  const Shape shape = broadcast_shapes(from, broadcast_shapes(cosines.shape(), sines.shape()));
  float* y = ctx.output(0, DType::Float, shape).data<float>();
  if (shape.product() == 0) return;
  const int64_t width = shape.back(), leading = shape.size() - 1;
  Shape strides = Shape::filled(shape.size() - from.size(), 0);
  for (int64_t axis = 0; axis < from.size(); ++axis)
    strides.push_back(from[axis] > 1 ? own[axis] : 0);
  const auto of_rows = [&](const Tensor& angles) {
    return broadcast_strides(angles.shape(), shape).slice(0, leading);
  };
  const StridedLoop rows(shape.slice(0, leading),
                         {strides.slice(0, leading), of_rows(cosines), of_rows(sines)});
  const float *in = x.data<float>(), *cosine = cosines.data<float>(), *sine = sines.data<float>();
  const auto rotate = OL_SIMD(ctx.isa(), rotate_halves);
  ctx.parallel_for(shape.product(0, leading), width, [&](int64_t begin, int64_t end) {
    rows.for_each_run(begin, end, [&](int64_t first, const int64_t* at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        rotate(in + at[0] + i * rows.step(0), cosine + at[1] + i * rows.step(1),
               sine + at[2] + i * rows.step(2), width / 2, y + (first + i) * width);
      }
    });
  });
}

OL_REGISTER(KernelDef("RotateHalf", 1)
                .domain(kInternalDomain)
                .tuned_as("RotaryEmbedding")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(run_rotate_half));

}  // namespace
}  // namespace onnx_light
#endif
