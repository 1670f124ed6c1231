// The Hann, Hamming and Blackman windows: a0 - a1 cos(t) + a2 cos(2 t), over one period of t.
#include "core/kernel.h"
#include "kernels/signal/fft.h"

namespace onnx_light {
namespace {

void cosine_window(Context& ctx, double a0, double a1, double a2 = 0) {
  const int64_t size = ctx.input(0).to_int();
  OL_CHECK(size >= 0, "the size must not be negative, but is ", size);
  const DType type = to_dtype(ctx.node().get_int("output_datatype", 1));
  const int64_t period = ctx.node().get_int("periodic", 1) ? size : size - 1;
  // Through float, a peak of 1 less a rounding error is not truncated to the integer 0.
  Tensor window(type == DType::Double ? type : DType::Float, {size});
  const Scratch<Complex> roots = unit_roots(std::max<int64_t>(period, 0));
  dispatch<float, double>(window.dtype(), [&]<class T>() {
    T* y = window.raw<T>();
    for (int64_t i = 0; i < period; ++i) {
      const double cosine = roots[i].re;
      y[i] = a0 - a1 * cosine + a2 * (2 * cosine * cosine - 1);
    }
    // The formula divides 0 by 0 for a symmetric window of one sample.
    if (size > 0 && period < size) y[period] = period > 0 ? y[0] : __builtin_nan("");
  });
  ctx.set_output(0, ctx.cast(window, type));
}

void hann(Context& ctx) { cosine_window(ctx, 0.5, 0.5); }

void blackman(Context& ctx) { cosine_window(ctx, 0.42, 0.5, 0.08); }

void hamming(Context& ctx) {
  if (ctx.opset() < 29) return cosine_window(ctx, 25.0 / 46, 21.0 / 46);
  cosine_window(ctx, ctx.node().get_float("alpha", 0.54f), ctx.node().get_float("beta", 0.46f));
}

OL_REGISTER(KernelDef("HannWindow", 17).keyed_by_output().types(kNumbers).run(hann));
OL_REGISTER(KernelDef("HammingWindow", 17).keyed_by_output().types(kNumbers).run(hamming));
OL_REGISTER(KernelDef("BlackmanWindow", 17).keyed_by_output().types(kNumbers).run(blackman));

}  // namespace
}  // namespace onnx_light
