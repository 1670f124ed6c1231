// Equal, Less, Greater and their OrEqual forms, IsNaN and IsInf.
#include "kernels/elementwise/loops.h"

namespace onnx_light {

OL_LOOPS(equal) {
  if (type == DType::Bool) return boolean_loop([](uint8_t a, uint8_t b) { return !a == !b; });
  const auto equal = [](auto a, auto b) { return a == b; };
  return kFloats.contains(type) ? scalar_loop<float, double>(type, equal) : bits_loop(type, equal);
}
OL_LOOPS(less) {
  return number_loop(type, [](auto a, auto b) { return a < b; });
}
OL_LOOPS(less_or_equal) {
  return number_loop(type, [](auto a, auto b) { return a <= b; });
}
OL_LOOPS(is_nan) {
  return scalar_loop<float, double>(type, [](auto x) { return x != x; });
}
OL_LOOPS(is_either) {
  return scalar_loop<float, double>(
      type, [](auto x, auto a, auto b) -> bool { return (x == a) | (x == b); });
}

}  // namespace onnx_light

#if OL_ONCE
#include "core/strided.h"
#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

void run_equal(Context& ctx) {
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  if (a.dtype() != DType::String) return run_binary<equal_loop, DType::Bool>(ctx);
  Tensor& y = ctx.output(0, DType::Bool, broadcast_shape({&a, &b}));
  const Tensor left = broadcast_to(ctx, a, y.shape()), right = broadcast_to(ctx, b, y.shape());
  const std::string *p = left.data<std::string>(), *q = right.data<std::string>();
  bool* out = y.data<bool>();
  ctx.parallel_for(y.size(), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = p[i] == q[i];
  });
}

template <LoopFinder Find>
void run_swapped(Context& ctx) {
  require_same_type(ctx.input(0), ctx.input(1));
  run_map(ctx, Find, {&ctx.input(1), &ctx.input(0)}, DType::Bool);
}

void run_is_inf(Context& ctx) {
  const Tensor& x = ctx.input(0);
  // Nothing equals NaN, so it stands for a side that is not detected.
  const auto side = [&](const char* attribute, double infinity) {
    return coefficient(x, ctx.node().get_int(attribute, 1) ? infinity : __builtin_nan(""));
  };
  const Tensor low = side("detect_negative", -__builtin_inf());
  const Tensor high = side("detect_positive", __builtin_inf());
  run_map(ctx, is_either_loop, {&x, &low, &high}, DType::Bool);
}

KernelDef ordering(const char* name, int opset) {
  return KernelDef(name, opset).types(kNumbers).parallel();
}

KernelDef classifier(const char* name, int opset) {
  return KernelDef(name, opset).types(kFloats).widen(kFloat8s, DType::Float).parallel();
}

OL_REGISTER(
    KernelDef("Equal", 7).types(kNumbers | DType::Bool | DType::String).parallel().run(run_equal));
OL_REGISTER(ordering("Less", 7).run(run_binary<less_loop, DType::Bool>));
OL_REGISTER(ordering("LessOrEqual", 12).run(run_binary<less_or_equal_loop, DType::Bool>));
OL_REGISTER(ordering("Greater", 7).run(run_swapped<less_loop>));
OL_REGISTER(ordering("GreaterOrEqual", 12).run(run_swapped<less_or_equal_loop>));
OL_REGISTER(classifier("IsNaN", 9).run(run_unary<is_nan_loop, DType::Bool>));
OL_REGISTER(classifier("IsInf", 10).run(run_is_inf));

}  // namespace
}  // namespace onnx_light
#endif
