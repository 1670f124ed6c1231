// Smooth activations, their hard approximations, and the gated ones.
#include "kernels/elementwise/loops.h"
#include "simd/math_double.h"
#include "simd/math_more.h"

namespace onnx_light {
namespace OL_ISA {

// NaN stays NaN.
template <class V>
OL_INLINE V clamp_to_unit(V x) {
  return x < 0 ? constant_like(x, 0) : x > 1 ? constant_like(x, 1) : x;
}

template <class V>
OL_INLINE V softplus(V x) {
  return (x > 0 ? x : constant_like(x, 0)) + log1p(exp(-abs(x)));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative x.
template <class V>
OL_INLINE V gelu_tanh(V x) {
  constexpr double kScale = 2 * 0.7978845608028654;  // Twice sqrt(2 / pi).
  return x * sigmoid(x * (constant_like(x, kScale) + constant_like(x, kScale * 0.044715) * x * x));
}

}  // namespace OL_ISA

OL_LOOPS(selu) {
  return real_loop(
      type, [](auto x, auto alpha, auto gamma) { return gamma * (x > 0 ? x : alpha * expm1(x)); });
}
OL_LOOPS(celu) {
  return real_loop(type, [](auto x, auto alpha) { return x > 0 ? x : alpha * expm1(x / alpha); });
}
OL_LOOPS(hard_sigmoid) {
  return real_loop(type,
                   [](auto x, auto alpha, auto beta) { return clamp_to_unit(alpha * x + beta); });
}
OL_LOOPS(hard_swish) {
  return real_loop(type,
                   [](auto x) { return x * clamp_to_unit(x * constant_like(x, 1 / 6.) + 0.5f); });
}
OL_LOOPS(softplus) {
  return real_loop(type, [](auto x) { return softplus(x); });
}
OL_LOOPS(softsign) {
  return real_loop(type, [](auto x) { return x / (1.0f + abs(x)); });
}
// tanh(softplus(x)) is n / (n + 2), which rounds to 1 from x = 20 on.
OL_LOOPS(mish) {
  return real_loop(type, [](auto x) {
    const auto e = exp(x < 20 ? x : constant_like(x, 20)), n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
  });
}
OL_LOOPS(swish) {
  return real_loop(type, [](auto x, auto alpha) { return x * sigmoid(alpha * x); });
}
OL_LOOPS(gelu) {
  return real_loop(type, [](auto x) { return gelu(x); });
}
OL_LOOPS(gelu_tanh) {
  return real_loop(type, [](auto x) { return gelu_tanh(x); });
}
OL_LOOPS(bias_gelu) {
  return real_loop(type, [](auto x, auto bias) { return gelu(x + bias); });
}
OL_LOOPS(bias_gelu_tanh) {
  return real_loop(type, [](auto x, auto bias) { return gelu_tanh(x + bias); });
}
OL_LOOPS(scaled_tanh) {
  return real_loop(type, [](auto x, auto alpha, auto beta) { return alpha * tanh(beta * x); });
}
OL_LOOPS(parametric_softplus) {
  return real_loop(type, [](auto x, auto alpha, auto beta) { return alpha * softplus(beta * x); });
}
OL_LOOPS(swiglu) {
  return real_loop(type, [](auto a, auto b, auto alpha) { return a * sigmoid(alpha * a) * b; });
}
OL_LOOPS(geglu) {
  return real_loop(type, [](auto a, auto b) { return gelu(a) * b; });
}
OL_LOOPS(geglu_tanh) {
  return real_loop(type, [](auto a, auto b) { return gelu_tanh(a) * b; });
}

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

Tensor attribute(Context& ctx, const char* name, float fallback) {
  return coefficient(ctx.input(0), ctx.node().get_float(name, fallback));
}

template <LoopFinder Find>
void run_with_alpha(Context& ctx) {
  const Tensor alpha = attribute(ctx, "alpha", 1);
  run_map(ctx, Find, {&ctx.input(0), &alpha});
}

void run_elu(Context& ctx) {
  const Tensor alpha = attribute(ctx, "alpha", 1), gamma = coefficient(ctx.input(0), 1);
  run_map(ctx, selu_loop, {&ctx.input(0), &alpha, &gamma});
}

void run_selu(Context& ctx) {
  const Tensor alpha = attribute(ctx, "alpha", 1.67326319f);
  const Tensor gamma = attribute(ctx, "gamma", 1.05070102f);
  run_map(ctx, selu_loop, {&ctx.input(0), &alpha, &gamma});
}

void run_hard_sigmoid(Context& ctx) {
  const Tensor alpha = attribute(ctx, "alpha", 0.2f), beta = attribute(ctx, "beta", 0.5f);
  run_map(ctx, hard_sigmoid_loop, {&ctx.input(0), &alpha, &beta});
}

bool approximates(Context& ctx) { return ctx.node().get_choice("approximate", {"none", "tanh"}); }

void run_gelu(Context& ctx) {
  run_map(ctx, approximates(ctx) ? gelu_tanh_loop : gelu_loop, {&ctx.input(0)});
}

void check_gate(const Tensor& gate, const Tensor& value) {
  require_same_type(gate, value);
  OL_CHECK(gate.shape() == value.shape(), "the inputs must have one shape, not ", gate.shape(),
           " and ", value.shape());
}

void run_swiglu(Context& ctx) {
  // That of the internal domain stands for a Mul, so it broadcasts.
  require_same_type(ctx.input(0), ctx.input(1));
  if (ctx.node().domain.empty()) check_gate(ctx.input(0), ctx.input(1));
  const Tensor alpha = attribute(ctx, "alpha", 1);
  run_map(ctx, swiglu_loop, {&ctx.input(0), &ctx.input(1), &alpha});
}

void run_geglu(Context& ctx) {
  check_gate(ctx.input(0), ctx.input(1));
  run_map(ctx, approximates(ctx) ? geglu_tanh_loop : geglu_loop, {&ctx.input(0), &ctx.input(1)});
}

template <LoopFinder Find>
void run_with_bias(Context& ctx) {
  const Tensor &x = ctx.input(0), &bias = ctx.input(1);
  require_same_type(x, bias);
  OL_CHECK(bias.shape() == Shape{x.dim(-1)}, "the bias must have ", x.dim(-1),
           " values, not the shape ", bias.shape());
  run_map(ctx, Find, {&x, &bias});
}

void run_fast_gelu(Context& ctx) {
  ctx.has_input(1) ? run_with_bias<bias_gelu_tanh_loop>(ctx) : run_unary<gelu_tanh_loop>(ctx);
}

void run_quick_gelu(Context& ctx) {
  const Tensor alpha = attribute(ctx, "alpha", 1.702f);
  run_map(ctx, swish_loop, {&ctx.input(0), &alpha});
}

KernelDef activation(const char* name, int opset, int64_t threshold = kHeavyWork) {
  return KernelDef(name, opset).types(kFloats).parallel(threshold);
}

OL_REGISTER(activation("Elu", 6).run(run_elu));
OL_REGISTER(activation("Selu", 6).run(run_selu));
OL_REGISTER(activation("Celu", 12).run(run_with_alpha<celu_loop>));
OL_REGISTER(activation("HardSigmoid", 6, kLightWork).run(run_hard_sigmoid));
OL_REGISTER(activation("HardSwish", 14, kLightWork).run(run_unary<hard_swish_loop>));
OL_REGISTER(activation("Softplus", 1).run(run_unary<softplus_loop>));
OL_REGISTER(activation("Softsign", 1, kLightWork).run(run_unary<softsign_loop>));
OL_REGISTER(activation("Mish", 18).run(run_unary<mish_loop>));
OL_REGISTER(activation("Swish", 24).run(run_with_alpha<swish_loop>));
OL_REGISTER(activation("Gelu", 20).run(run_gelu));
OL_REGISTER(activation("SwiGLU", 28).run(run_swiglu));
OL_REGISTER(activation("SwiGLU", 1).domain(kInternalDomain).tuned_as("SwiGLU").run(run_swiglu));
OL_REGISTER(activation("GeGLU", 29).run(run_geglu));
OL_REGISTER(activation("Gelu", 1).domain("com.microsoft").run(run_unary<gelu_loop>));
OL_REGISTER(activation("BiasGelu", 1).domain("com.microsoft").run(run_with_bias<bias_gelu_loop>));
OL_REGISTER(activation("FastGelu", 1).domain("com.microsoft").run(run_fast_gelu));
OL_REGISTER(activation("QuickGelu", 1).domain("com.microsoft").run(run_quick_gelu));

}  // namespace
}  // namespace onnx_light
#endif
