// Abs and Add as plain loops.
#include "core/kernel.h"
#include "core/strided.h"

namespace onnx_light {
namespace {

void run_abs(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output_in_place(0, x.dtype(), x.shape());
  dispatch<float, double, int32_t, int64_t>(x.dtype(), [&]<class T>() {
    const T* in = x.data<T>();
    T* out = y.data<T>();
    ctx.parallel_for(x.size(), [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = in[i] <= 0 ? 0 - in[i] : in[i];
    });
  });
}

void run_add(Context& ctx) {
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  Tensor& y = ctx.output_in_place(0, a.dtype(), shape, {0, 1});
  const StridedLoop loop(
      shape, {broadcast_strides(a.shape(), shape), broadcast_strides(b.shape(), shape)});
  dispatch<float, double, int32_t, int64_t>(a.dtype(), [&]<class T>() {
    const T *left = a.data<T>(), *right = b.data<T>();
    T* out = y.data<T>();
    ctx.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
      loop.for_each_run(begin, end, [&](int64_t position, const int64_t* offsets, int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
          out[position + i] =
              left[offsets[0] + i * loop.step(0)] + right[offsets[1] + i * loop.step(1)];
        }
      });
    });
  });
}

constexpr TypeSet kWide = DType::Float | DType::Double | DType::Int32 | DType::Int64;
OL_REGISTER(KernelDef("Abs", 6).types(kWide).widen(kHalves, DType::Float).parallel().run(run_abs));
OL_REGISTER(KernelDef("Add", 7).types(kWide).widen(kHalves, DType::Float).parallel().run(run_add));

}  // namespace
}  // namespace onnx_light
