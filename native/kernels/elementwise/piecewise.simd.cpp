// Operators made of signs, bounds and rounding, whose results are exact.
#include "kernels/elementwise/loops.h"
#include "simd/math_double.h"

namespace onnx_light {

OL_LOOPS(abs) {
  if (kFloats.contains(type)) return real_loop(type, [](auto x) { return abs(x); });
  return integer_loop(type,
                      []<class T>(T x) -> T { return x > 0 || !std::is_signed_v<T> ? x : -x; });
}
OL_LOOPS(neg) {
  return wrapping_loop(type, [](auto x) { return -x; });
}
// Both half types keep their sign in the top bit.
OL_LOOPS(half_abs) {
  return scalar_loop<uint16_t>(DType::UInt16, [](auto bits) { return bits & 0x7fff; });
}
OL_LOOPS(half_neg) {
  return scalar_loop<uint16_t>(DType::UInt16, [](auto bits) { return bits ^ 0x8000; });
}
// Zero and NaN stay as they are.
OL_LOOPS(sign) {
  return number_loop(type, []<class T>(T x) { return x > 0 ? T(1) : x < T(0) ? T(-1) : x; });
}
OL_LOOPS(floor) {
  return real_loop(type, [](auto x) { return floor(x); });
}
OL_LOOPS(ceil) {
  return real_loop(type, [](auto x) { return ceil(x); });
}
OL_LOOPS(round) {
  return real_loop(type, [](auto x) { return round_even(x); });
}
OL_LOOPS(relu) {
  const auto relu = []<class T>(T x) -> T { return x < 0 ? T{} : x; };
  if (kFloats.contains(type)) return real_loop(type, relu);
  return scalar_loop<int8_t, int16_t, int32_t, int64_t>(type, relu);
}
OL_LOOPS(prelu) {
  return scalar_loop<float, double, int32_t, int64_t, uint32_t, uint64_t>(
      type, []<class T>(T x, T slope) {
        const T scaled = x * slope;
        return x >= T(0) ? x : scaled;
      });
}
OL_LOOPS(thresholded_relu) {
  return real_loop(type, [](auto x, auto alpha) { return x > alpha ? x : constant_like(x, 0); });
}
OL_LOOPS(clip) {
  return number_loop(type, [](auto x, auto low, auto high) {
    const auto raised = x < low ? low : x;
    return raised > high ? high : raised;
  });
}
OL_LOOPS(shrink) {
  return real_loop(type, [](auto x, auto lambda, auto bias) {
    return x < -lambda ? x + bias : x > lambda ? x - bias : constant_like(x, 0);
  });
}

}  // namespace onnx_light

#if OL_ONCE
#include <limits>

#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

template <LoopFinder Find, LoopFinder FindForHalves>
void run_on_sign(Context& ctx) {
  const Tensor& x = ctx.input(0);
  if (!kHalves.contains(x.dtype())) return run_unary<Find>(ctx);
  map_bits_into(ctx, FindForHalves(ctx.isa(), x.dtype()), {&x},
                ctx.output_in_place(0, x.dtype(), x.shape()));
}

void run_prelu(Context& ctx) {
  const Tensor &x = ctx.input(0), &slope = ctx.input(1);
  OL_CHECK(broadcast_shape({&x, &slope}) == x.shape(), "the slope of shape ", slope.shape(),
           " does not broadcast to ", x.shape());
  run_binary<prelu_loop>(ctx);
}

void run_leaky_relu(Context& ctx) {
  const Tensor alpha = coefficient(ctx.input(0), ctx.node().get_float("alpha", 0.01f));
  run_map(ctx, prelu_loop, {&ctx.input(0), &alpha});
}

void run_thresholded_relu(Context& ctx) {
  const Tensor alpha = coefficient(ctx.input(0), ctx.node().get_float("alpha", 1));
  run_map(ctx, thresholded_relu_loop, {&ctx.input(0), &alpha});
}

// A double cannot hold every 64-bit integer. Results beyond the type's range saturate.
template <class T>
void shrink_exactly(Context& ctx) {
  using Limits = std::numeric_limits<T>;
  const Tensor& x = ctx.input(0);
  const long double lambda = ctx.node().get_float("lambd", 0.5f),
                    bias = ctx.node().get_float("bias", 0);
  const T* in = x.data<T>();
  T* out = ctx.output_in_place(0, x.dtype(), x.shape()).template data<T>();
  ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const long double y = in[i] < -lambda ? in[i] + bias : in[i] > lambda ? in[i] - bias : 0;
      out[i] = y >= Limits::max() ? Limits::max() : y > Limits::min() ? T(y) : Limits::min();
    }
  });
}

void run_shrink(Context& ctx) {
  const Tensor& x = ctx.input(0);
  if (x.dtype() == DType::Int64) return shrink_exactly<int64_t>(ctx);
  if (x.dtype() == DType::UInt64) return shrink_exactly<uint64_t>(ctx);
  const Tensor lambda = coefficient(x, ctx.node().get_float("lambd", 0.5f));
  const Tensor bias = coefficient(x, ctx.node().get_float("bias", 0));
  run_map(ctx, shrink_loop, {&x, &lambda, &bias});
}

// Before opset 11 a bound is an attribute. One that is absent changes no value, not even infinity.
Tensor clip_bound(Context& ctx, int input, const char* attribute) {
  const Tensor& x = ctx.input(0);
  if (const Tensor* given = ctx.optional_input(input)) {
    require_same_type(x, *given);
    OL_CHECK(given->size() == 1, attribute, " must be a scalar, not of shape ", given->shape());
    return given->reshaped({});
  }
  const bool is_low = input == 1;
  if (kFloats.contains(x.dtype())) {
    return coefficient(x, ctx.node().get_float(attribute, (is_low ? -1 : 1) * __builtin_inff()));
  }
  Tensor bound(x.dtype(), {});
  dispatch<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      x.dtype(), [&]<class T>() {
        *bound.data<T>() = is_low ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
      });
  return bound;
}

void run_clip(Context& ctx) {
  const Tensor low = clip_bound(ctx, 1, "min"), high = clip_bound(ctx, 2, "max");
  run_map(ctx, clip_loop, {&ctx.input(0), &low, &high});
}

OL_REGISTER(
    KernelDef("Abs", 6).types(kNumbers).parallel().run(run_on_sign<abs_loop, half_abs_loop>));
OL_REGISTER(KernelDef("Neg", 6)
                .types(kFloats | kSigned)
                .parallel()
                .run(run_on_sign<neg_loop, half_neg_loop>));
OL_REGISTER(KernelDef("Sign", 9).types(kNumbers).parallel().run(run_unary<sign_loop>));
OL_REGISTER(KernelDef("Floor", 6).types(kFloats).parallel().run(run_unary<floor_loop>));
OL_REGISTER(KernelDef("Ceil", 6).types(kFloats).parallel().run(run_unary<ceil_loop>));
OL_REGISTER(KernelDef("Round", 11).types(kFloats).parallel().run(run_unary<round_loop>));
OL_REGISTER(KernelDef("Relu", 6).types(kFloats | kSigned).parallel().run(run_unary<relu_loop>));
OL_REGISTER(KernelDef("LeakyRelu", 6).types(kFloats).parallel().run(run_leaky_relu));
OL_REGISTER(KernelDef("PRelu", 7).types(kFloats | kWideIntegers).parallel().run(run_prelu));
OL_REGISTER(KernelDef("ThresholdedRelu", 10).types(kFloats).parallel().run(run_thresholded_relu));
OL_REGISTER(KernelDef("Clip", 6).types(kNumbers).parallel().run(run_clip));
OL_REGISTER(KernelDef("Shrink", 9)
                .types(kNumbers)
                .widen(kIntegers - DType::Int64 - DType::UInt64, DType::Double)
                .parallel()
                .run(run_shrink));

}  // namespace
}  // namespace onnx_light
#endif
