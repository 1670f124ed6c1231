#include <cstring>

#include "kernels/convolution/window.h"

namespace onnx_light {
namespace {

Shape unpooled_shape(const Context& ctx) {
  const Tensor& x = ctx.input(0);
  OL_CHECK(ctx.node().has("kernel_shape"), "the attribute 'kernel_shape' is required");
  const Window window =
      Window::transposed(ctx.node(), spatial_shape(x.shape()), ctx.node().get_ints("kernel_shape"));
  const Tensor* given = ctx.optional_input(2);
  OL_CHECK(!given || given->size() == x.rank(), "output_shape must have ", x.rank(), " values");
  return given ? given->to_ints() : with_batch(x.dim(0), x.dim(1), window.input);
}

// On one thread, because of equal indices the last one wins.
void run_max_unpool(Context& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  OL_CHECK(indices.shape() == x.shape(), "the indices must have shape ", x.shape(), ", not ",
           indices.shape());
  Tensor& y = ctx.output(0, x.dtype(), unpooled_shape(ctx));
  std::memset(y.raw(), 0, y.bytes());
  dispatch_by_size(x.dtype(), [&]<class T>() {
    const int64_t *at = indices.data<int64_t>(), size = y.size(), count = x.size();
    const T* values = x.raw<T>();
    T* target = y.raw<T>();
    for (int64_t i = 0; i < count; ++i) {
      OL_CHECK(at[i] >= 0 && at[i] < size, "index ", at[i], " is outside [0, ", size, ")");
      target[at[i]] = values[i];
    }
  });
}

OL_REGISTER(KernelDef("MaxUnpool", 9).types(kFloats).run(run_max_unpool));

}  // namespace
}  // namespace onnx_light
