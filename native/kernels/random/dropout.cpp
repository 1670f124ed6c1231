#include "kernels/random/generator.h"
#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

void keep_all(Context& ctx, const Tensor& x) {
  ctx.set_output(0, x);
  if (!ctx.has_output(1)) return;
  const DType mask_type = ctx.opset() < 10 ? x.dtype() : DType::Bool;
  fill_tensor(ctx, Tensor::scalar(mask_type, 1).raw(), ctx.output(1, mask_type, x.shape()));
}

void drop_some(Context& ctx, const Tensor& x, double ratio) {
  Generator generator(ctx.node());
  const Tensor wide = ctx.cast(x, x.dtype() == DType::Double ? DType::Double : DType::Float);
  Tensor y(wide.dtype(), x.shape()), mask(DType::Bool, x.shape());
  const double factors[] = {0, 1 / (1 - ratio)};
  dispatch<float, double>(wide.dtype(), [&]<class T>() {
    const T* in = wide.data<T>();
    T* out = y.data<T>();
    bool* kept = mask.data<bool>();
    for (int64_t i = 0; i < x.size(); ++i) {
      kept[i] = generator.uniform() >= ratio;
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
