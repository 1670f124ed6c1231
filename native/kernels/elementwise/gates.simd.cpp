// com.microsoft's small gates around linear attention and mixtures of experts.
#include "kernels/elementwise/loops.h"
#include "simd/math_double.h"
#include "simd/math_more.h"

namespace onnx_light {

OL_LOOPS(gated_add) {
  return real_loop(type, [](auto x, auto y, auto gate) { return x + y * gate; });
}
OL_LOOPS(decay_gate) {
  return real_loop(type, [](auto a, auto bias, auto scale) {
    const auto x = a + bias;
    return scale * ((x > 0 ? x : constant_like(x, 0)) + log1p(exp(-abs(x))));
  });
}
OL_LOOPS(silu_gate) {
  return real_loop(type, [](auto x, auto gate) { return x * (gate * sigmoid(gate)); });
}
OL_LOOPS(sigmoid_gate) {
  return real_loop(type, [](auto x, auto gate) { return x * sigmoid(gate); });
}

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/elementwise/map.h"
#include "kernels/normalization/standardize_loops.h"

namespace onnx_light {

OL_SIMD_DECLARE(Loop sigmoid_loops(DType type));

namespace {

void check_like(const Tensor& tensor, const char* name, DType type, const Shape& shape) {
  OL_CHECK(tensor.dtype() == type && tensor.shape() == shape, name, " must be ", type, " ", shape,
           ", not ", tensor.dtype(), " ", tensor.shape());
}

void run_gated_add(Context& ctx) {
  if (ctx.has_input(3)) unsupported("gate_weight, which onnxruntime has only on GPUs");
  const Tensor &x = ctx.input(0), &y = ctx.input(1), &gate = ctx.input(2);
  check_like(y, "Y", x.dtype(), x.shape());
  Shape each_row = x.shape();
  each_row[normalize_axis(-1, x.rank())] = 1;
  check_like(gate, "gate", x.dtype(), each_row);
  run_map(ctx, gated_add_loop, {&x, &y, &gate});
}

void run_linear_attention_gate(Context& ctx) {
  const Tensor& a = ctx.input(0);
  const Tensor bias = ctx.cast(ctx.input(1), DType::Float),
               scale = ctx.cast(ctx.input(2), DType::Float);
  check_like(bias, "dt_bias", DType::Float, {a.dim(-1)});
  check_like(scale, "decay_scale", DType::Float, {a.dim(-1)});
  run_map(ctx, decay_gate_loop, {&a, &bias, &scale});
  if (!ctx.has_output(1)) return;
  const Tensor& b = ctx.input(3);
  check_like(b, "b", a.dtype(), a.shape());
  map_into(ctx, OL_SIMD(ctx.isa(), sigmoid_loops)(DType::Float), {&b},
           ctx.output(1, b.dtype(), b.shape()));
}

void run_gated_rms_norm(Context& ctx) {
  const Tensor &x = ctx.input(0), &scale = ctx.input(1), &gate = ctx.input(2);
  check_like(gate, "gate", x.dtype(), x.shape());
  const int64_t length = scale.size();
  OL_CHECK(scale.rank() == 1 && length > 0 && x.dim(-1) % length == 0, "the scale ", scale.shape(),
           " must divide the rows of ", x.shape());
  const bool is_sigmoid = ctx.node().get_choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  const Loop apply_gate =
      (is_sigmoid ? sigmoid_gate_loop : silu_gate_loop)(ctx.isa(), DType::Float);
  const Layers<float> layers{.x = x.data<float>(),
                             .y = ctx.output_in_place(0, DType::Float, x.shape()).data<float>(),
                             .length = length,
                             .scale = {scale.data<float>()},
                             .bias = {},
                             .epsilon = ctx.node().get_float("epsilon", 1e-5f),
                             .subtract_mean = false,
                             .streams = false};
  ctx.parallel_for(x.size() / length, length, [&](int64_t begin, int64_t end) {
    standardize_loops<float>(ctx.isa()).layers(layers, begin, end);
    const void* const inputs[] = {layers.y + begin * length, gate.raw<float>() + begin * length};
    apply_gate(inputs, layers.y + begin * length, (end - begin) * length, false);
  });
}

KernelDef definition(const char* op_type, int64_t threshold) {
  return KernelDef(op_type, 1)
      .domain("com.microsoft")
      .types(kHalves | DType::Float)
      .parallel(threshold);
}

OL_REGISTER(definition("GatedAdd", kLightWork).run(run_gated_add));
OL_REGISTER(definition("LinearAttentionGate", kHeavyWork).run(run_linear_attention_gate));
OL_REGISTER(
    definition("GatedRMSNorm", kHeavyWork).widen(kHalves, DType::Float).run(run_gated_rms_norm));

}  // namespace
}  // namespace onnx_light
#endif
