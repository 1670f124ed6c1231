// Operators that are one elementary function: the vector form for float, libm's for double.
#include "kernels/elementwise/loops.h"
#include "simd/math_double.h"
#include "simd/math_more.h"

namespace onnx_light {

#define OL_FUNCTION_LOOPS(name)                             \
  OL_LOOPS(name) {                                          \
    return real_loop(type, [](auto x) { return name(x); }); \
  }                                                         \
  static_assert(true)

OL_FUNCTION_LOOPS(exp);
OL_FUNCTION_LOOPS(expm1);
OL_FUNCTION_LOOPS(log);
OL_FUNCTION_LOOPS(log1p);
OL_FUNCTION_LOOPS(erf);
OL_FUNCTION_LOOPS(sin);
OL_FUNCTION_LOOPS(cos);
OL_FUNCTION_LOOPS(tan);
OL_FUNCTION_LOOPS(asin);
OL_FUNCTION_LOOPS(acos);
OL_FUNCTION_LOOPS(atan);
OL_FUNCTION_LOOPS(sinh);
OL_FUNCTION_LOOPS(cosh);
OL_FUNCTION_LOOPS(tanh);
OL_FUNCTION_LOOPS(asinh);
OL_FUNCTION_LOOPS(acosh);
OL_FUNCTION_LOOPS(atanh);
OL_FUNCTION_LOOPS(sigmoid);
OL_FUNCTION_LOOPS(sqrt);

OL_LOOPS(reciprocal) {
  return real_loop(type, [](auto x) { return 1.0f / x; });
}

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

KernelDef real(const char* name, int opset, int64_t threshold = kHeavyWork) {
  return KernelDef(name, opset).types(kFloats).parallel(threshold);
}

OL_REGISTER(real("Exp", 6).run(run_unary<exp_loop>));
OL_REGISTER(real("Expm1", 29).run(run_unary<expm1_loop>));
OL_REGISTER(real("Log", 6).run(run_unary<log_loop>));
OL_REGISTER(real("Log1p", 29).run(run_unary<log1p_loop>));
OL_REGISTER(real("Erf", 9).widen(kIntegers, DType::Double).run(run_unary<erf_loop>));
OL_REGISTER(real("Sin", 7).run(run_unary<sin_loop>));
OL_REGISTER(real("Cos", 7).run(run_unary<cos_loop>));
OL_REGISTER(real("Tan", 7).run(run_unary<tan_loop>));
OL_REGISTER(real("Asin", 7).run(run_unary<asin_loop>));
OL_REGISTER(real("Acos", 7).run(run_unary<acos_loop>));
OL_REGISTER(real("Atan", 7).run(run_unary<atan_loop>));
OL_REGISTER(real("Sinh", 9).run(run_unary<sinh_loop>));
OL_REGISTER(real("Cosh", 9).run(run_unary<cosh_loop>));
OL_REGISTER(real("Tanh", 6).run(run_unary<tanh_loop>));
OL_REGISTER(real("Asinh", 9).run(run_unary<asinh_loop>));
OL_REGISTER(real("Acosh", 9).run(run_unary<acosh_loop>));
OL_REGISTER(real("Atanh", 9).run(run_unary<atanh_loop>));
OL_REGISTER(real("Sigmoid", 6).run(run_unary<sigmoid_loop>));
OL_REGISTER(real("Sqrt", 6, kLightWork).run(run_unary<sqrt_loop>));
OL_REGISTER(real("Reciprocal", 6, kLightWork).run(run_unary<reciprocal_loop>));

}  // namespace
}  // namespace onnx_light
#endif
