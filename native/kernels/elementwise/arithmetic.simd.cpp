// Add, Sub, Mul, Div, Mod and Pow, and the variadic Sum, Mean, Min and Max.
#include "kernels/elementwise/loops.h"
#include "simd/math_double.h"
#include "simd/pow.h"

namespace onnx_light {

[[noreturn]] void fail_on_zero_divisor();

namespace OL_ISA {

// The lowest integer over -1 would trap, so that divisor is set apart.
template <class T>
OL_INLINE bool is_minus_one(T divisor) {
  if (divisor == 0) fail_on_zero_divisor();
  return std::is_signed_v<T> && divisor == T(-1);
}

template <class T>
OL_INLINE T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return is_minus_one(b) ? 0 : a % b;
  } else if constexpr (std::is_same_v<T, float>) {
    // While the quotient has at most 24 bits, every step is exact in a double.
    const double quotient = double{a} / b;
    if (!(abs(quotient) < 0x1p24 && __builtin_isfinite(b))) return __builtin_fmodf(a, b);
    return __builtin_copysignf(a - static_cast<int32_t>(quotient) * double{b}, a);
  } else {
    return __builtin_fmod(a, b);
  }
}

template <class T>
OL_INLINE T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (remainder == 0) return __builtin_copysign(0.0, b);
  }
  if constexpr (std::is_signed_v<T>) {
    return remainder + ((remainder != 0) & ((remainder < 0) != (b < 0)) ? b : T(0));
  }
  return remainder;
}

OL_INLINE int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base == 0) fail_on_zero_divisor();
    return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  }
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

}  // namespace OL_ISA

OL_LOOPS(add) {
  return wrapping_loop(type, [](auto a, auto b) { return a + b; });
}
OL_LOOPS(sub) {
  return wrapping_loop(type, [](auto a, auto b) { return a - b; });
}
OL_LOOPS(mul) {
  return wrapping_loop(type, [](auto a, auto b) { return a * b; });
}
OL_LOOPS(div) {
  if (!kIntegers.contains(type)) return real_loop(type, [](auto a, auto b) { return a / b; });
  return integer_loop(type, []<class T>(T a, T b) -> T { return is_minus_one(b) ? -a : a / b; });
}
OL_LOOPS(fmod) {
  return number_loop(type, [](auto a, auto b) { return truncated_remainder(a, b); });
}
OL_LOOPS(mod) {
  return number_loop(type, [](auto a, auto b) { return floored_remainder(a, b); });
}
OL_LOOPS(pow) {
  if (kFloats.contains(type)) return real_loop(type, [](auto a, auto b) { return pow(a, b); });
  return scalar_loop<int64_t>(type, [](auto a, auto b) { return power(a, b); });
}
OL_LOOPS(cube) {
  return real_loop(type, [](auto x) { return x * x * x; });
}
OL_LOOPS(mean) {
  return real_loop(type, [](auto a, auto b, auto count) { return (a + b) / count; });
}
// NaN wins in both.
OL_LOOPS(min) {
  return number_loop(type, [](auto a, auto b) { return (a < b) | (a != a) ? a : b; });
}
OL_LOOPS(max) {
  return number_loop(type, [](auto a, auto b) { return (a > b) | (a != a) ? a : b; });
}

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/elementwise/map.h"

namespace onnx_light {

void fail_on_zero_divisor() { fail("integer division by zero"); }

namespace {

void run_mod(Context& ctx) {
  ctx.node().get_int("fmod", 0) ? run_binary<fmod_loop>(ctx) : run_binary<mod_loop>(ctx);
}

void run_pow(Context& ctx) {
  const Tensor &base = ctx.input(0), &exponent = ctx.input(1);
  OL_CHECK(kNumbers.contains(exponent.dtype()), "the exponent cannot be ", exponent.dtype());
  const bool is_real = kFloats.contains(base.dtype());
  if (is_real && exponent.size() == 1 && exponent.rank() <= base.rank()) {
    if (exponent.to_double() == 2) return run_map(ctx, mul_loop, {&base, &base});
    if (exponent.to_double() == 3) return run_map(ctx, cube_loop, {&base});
  }
  if (compute_type(base.dtype()) == DType::Float && exponent.size() == 1 &&
      static_cast<float>(exponent.to_double()) == exponent.to_double()) {
    const Tensor narrowed = ctx.cast(exponent, DType::Float);
    return run_map(ctx, pow_loop, {&base, &narrowed});
  }
  if (is_real && compute_type(base.dtype()) == compute_type(exponent.dtype())) {
    return run_map(ctx, pow_loop, {&base, &exponent});
  }
  const DType wide = is_real || kFloats.contains(exponent.dtype()) ? DType::Double : DType::Int64;
  const Tensor a = ctx.cast(base, wide), b = ctx.cast(exponent, wide);
  Tensor result(wide, broadcast_shape({&a, &b}));
  map_into(ctx, pow_loop(ctx.isa(), wide), {&a, &b}, result);
  ctx.set_output(0, ctx.cast(result, base.dtype()));
}

// Combines the inputs from left to right. The last step may also divide by their number.
template <LoopFinder Combine, LoopFinder Finish = Combine>
void run_variadic(Context& ctx) {
  const Tensor& first = ctx.input(0);
  const int last = ctx.input_count() - 1;
  if (last == 0) return ctx.set_output(0, first);
  Shape shape = first.shape();
  for (int k = 1; k <= last; ++k) {
    require_same_type(first, ctx.input(k));
    shape = broadcast_shapes(shape, ctx.input(k).shape());
  }
  const DType type = compute_type(first.dtype());
  Tensor& y = last == 1 ? ctx.output_in_place(0, first.dtype(), shape, {0, 1})
                        : ctx.output(0, first.dtype(), shape);
  // Half types keep their partial results in float.
  Tensor partial = last == 1 || type == y.dtype() ? y : Tensor(type, shape);
  const Tensor* left = &first;
  for (int k = 1; k < last; ++k, left = &partial) {
    map_into(ctx, Combine(ctx.isa(), type), {left, &ctx.input(k)}, partial);
  }
  if constexpr (Finish == Combine) {
    map_into(ctx, Combine(ctx.isa(), type), {left, &ctx.input(last)}, y);
  } else {
    const Tensor count = coefficient(first, last + 1);
    map_into(ctx, Finish(ctx.isa(), type), {left, &ctx.input(last), &count}, y);
  }
}

OL_REGISTER(KernelDef("Add", 7).types(kNumbers).parallel().run(run_binary<add_loop>));
OL_REGISTER(KernelDef("Sub", 7).types(kNumbers).parallel().run(run_binary<sub_loop>));
OL_REGISTER(KernelDef("Mul", 7).types(kNumbers).parallel().run(run_binary<mul_loop>));
OL_REGISTER(KernelDef("Div", 7).types(kNumbers).parallel().run(run_binary<div_loop>));
OL_REGISTER(KernelDef("Mod", 10).types(kNumbers).parallel(kHeavyWork).run(run_mod));
OL_REGISTER(KernelDef("Pow", 7)
                .types(kFloats | DType::Int32 | DType::Int64)
                .parallel(kHeavyWork)
                .run(run_pow));
OL_REGISTER(KernelDef("Sum", 6).types(kFloats).parallel().run(run_variadic<add_loop>));
OL_REGISTER(KernelDef("Mean", 6).types(kFloats).parallel().run(run_variadic<add_loop, mean_loop>));
OL_REGISTER(KernelDef("Min", 6).types(kNumbers).parallel().run(run_variadic<min_loop>));
OL_REGISTER(KernelDef("Max", 6).types(kNumbers).parallel().run(run_variadic<max_loop>));

}  // namespace
}  // namespace onnx_light
#endif
