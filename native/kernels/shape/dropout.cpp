#include <random>

#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// The 53-bit draw of the Mersenne Twister's authors. With it, a seed gives the mask that ONNX's
// reference gives.
double draw_uniform(std::mt19937& engine) {
  const uint64_t high = engine() >> 5, low = engine() >> 6;
  return (high << 26 | low) * 0x1p-53;
}

void keep_all(Context& ctx, const Tensor& x) {
  ctx.set_output(0, x);
  if (!ctx.has_output(1)) return;
  const DType mask_type = ctx.opset() < 10 ? x.dtype() : DType::Bool;
  fill_tensor(ctx, Tensor::scalar(mask_type, 1).raw(), ctx.output(1, mask_type, x.shape()));
}

void drop_some(Context& ctx, const Tensor& x, double ratio) {
  std::mt19937 engine(ctx.node().has("seed") ? ctx.node().get_int("seed") : std::random_device()());
  const Tensor wide = ctx.cast(x, x.dtype() == DType::Double ? DType::Double : DType::Float);
  Tensor y(wide.dtype(), x.shape()), mask(DType::Bool, x.shape());
  const double factors[] = {0, 1 / (1 - ratio)};
  dispatch<float, double>(wide.dtype(), [&]<class T>() {
    const T* in = wide.data<T>();
    T* out = y.data<T>();
    bool* kept = mask.data<bool>();
    for (int64_t i = 0; i < x.size(); ++i) {
      kept[i] = draw_uniform(engine) >= ratio;
      out[i] = in[i] * factors[kept[i]];
    }
  });
  ctx.set_output(0, ctx.cast(y, x.dtype()));
  if (ctx.has_output(1)) ctx.set_output(1, std::move(mask));
}

void run_dropout(Context& ctx) {
  const Tensor& x = ctx.input(0);
  if (!ctx.has_input(2) || !truth_of(ctx.input(2), "training_mode")) return keep_all(ctx, x);
  const double ratio = ctx.has_input(1) ? ctx.input(1).to_double() : 0.5;
  OL_CHECK(ratio >= 0 && ratio < 1, "ratio must be in [0, 1), not ", ratio);
  ratio == 0 ? keep_all(ctx, x) : drop_some(ctx, x, ratio);
}

OL_REGISTER(KernelDef("Dropout", 7, 11).types(kFloats).parallel().run(run_dropout));
OL_REGISTER(
    KernelDef("Dropout", 12).types(kFloats | kFloat8s).parallel().random().run(run_dropout));

}  // namespace
}  // namespace onnx_light
