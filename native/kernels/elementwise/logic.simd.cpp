// Not, And, Or, Xor, their bitwise forms, and BitShift.
#include "kernels/elementwise/loops.h"

namespace onnx_light {

// numpy lets any byte stand in a boolean, so these do not count on 0 and 1.
OL_LOOPS(negation) {
  return boolean_loop([](uint8_t x) { return !x; });
}
OL_LOOPS(both) {
  return boolean_loop([](uint8_t a, uint8_t b) -> bool { return (a != 0) & (b != 0); });
}
OL_LOOPS(either) {
  return boolean_loop([](uint8_t a, uint8_t b) { return (a | b) != 0; });
}
OL_LOOPS(just_one) {
  return boolean_loop([](uint8_t a, uint8_t b) { return !a != !b; });
}

OL_LOOPS(bitwise_not) {
  return bits_loop(type, [](auto x) { return ~x; });
}
OL_LOOPS(bitwise_and) {
  return bits_loop(type, [](auto a, auto b) { return a & b; });
}
OL_LOOPS(bitwise_or) {
  return bits_loop(type, [](auto a, auto b) { return a | b; });
}
OL_LOOPS(bitwise_xor) {
  return bits_loop(type, [](auto a, auto b) { return a ^ b; });
}

// Read as unsigned, a negative distance is too far as well, and leaves only the sign's extension.
OL_LOOPS(shift_left) {
  return bits_loop(type, []<class T>(T x, T by) -> T {
    constexpr T kLast = 8 * sizeof(T) - 1;
    return (x << (by & kLast)) & (by <= kLast ? T(-1) : T(0));
  });
}
OL_LOOPS(shift_right) {
  return integer_loop(type, []<class T>(T x, T by) -> T {
    constexpr std::make_unsigned_t<T> kLast = 8 * sizeof(T) - 1;
    const std::make_unsigned_t<T> distance = by;
    const T shifted = x >> (distance < kLast ? distance : kLast);
    return std::is_signed_v<T> || distance <= kLast ? shifted : T(0);
  });
}

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

void run_bit_shift(Context& ctx) {
  OL_CHECK(ctx.node().has("direction"), "the attribute 'direction' is required");
  const bool is_right = ctx.node().get_choice("direction", {"LEFT", "RIGHT"});
  is_right ? run_binary<shift_right_loop>(ctx) : run_binary<shift_left_loop>(ctx);
}

KernelDef logical(const char* name, int opset) {
  return KernelDef(name, opset).types(DType::Bool).parallel(kByteWork);
}

KernelDef bitwise(const char* name, int opset = 18) {
  return KernelDef(name, opset).types(kIntegers).parallel();
}

OL_REGISTER(logical("Not", 1).run(run_unary<negation_loop>));
OL_REGISTER(logical("And", 7).run(run_binary<both_loop>));
OL_REGISTER(logical("Or", 7).run(run_binary<either_loop>));
OL_REGISTER(logical("Xor", 7).run(run_binary<just_one_loop>));
OL_REGISTER(bitwise("BitwiseNot").run(run_unary<bitwise_not_loop>));
OL_REGISTER(bitwise("BitwiseAnd").run(run_binary<bitwise_and_loop>));
OL_REGISTER(bitwise("BitwiseOr").run(run_binary<bitwise_or_loop>));
OL_REGISTER(bitwise("BitwiseXor").run(run_binary<bitwise_xor_loop>));
OL_REGISTER(bitwise("BitShift", 11).run(run_bit_shift));

}  // namespace
}  // namespace onnx_light
#endif
