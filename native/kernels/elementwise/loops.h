// Turns a formula into the Loop of map.h, in a *.simd.cpp file:
//
//   OL_LOOPS(add) { return real_loop(type, [](auto a, auto b) { return a + b; }); }
//   OL_REGISTER(KernelDef("Add", 7).types(kFloats).parallel().run(run_binary<add_loop>));
#pragma once

#include "kernels/elementwise/loop.h"
#include "simd/vec.h"

// Defines `name_loop`, the LoopFinder, from a body that returns the loop for `type`.
#define OL_LOOPS(name)                                                   \
  OL_SIMD_DECLARE(Loop name##_loops(DType type));                        \
  [[maybe_unused]] static inline Loop name##_loop(Isa isa, DType type) { \
    return OL_SIMD(isa, name##_loops)(type);                             \
  }                                                                      \
  Loop OL_ISA::name##_loops([[maybe_unused]] DType type)

// In place, an element is read before it is written, so no iteration depends on another.
#if defined(__clang__)
#define OL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define OL_INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#endif

namespace onnx_light::OL_ISA {

template <class Formula, class T>
inline constexpr int kArity = std::is_invocable_v<Formula, T>      ? 1
                              : std::is_invocable_v<Formula, T, T> ? 2
                                                                   : 3;

// Calls the formula on read(0), read(1), ...: as many as it takes.
template <class Formula, class Read>
OL_INLINE auto apply(Read read) {
  constexpr int arity = kArity<Formula, decltype(read(0))>;
  if constexpr (arity == 1) {
    return Formula()(read(0));
  } else if constexpr (arity == 2) {
    return Formula()(read(0), read(1));
  } else {
    return Formula()(read(0), read(1), read(2));
  }
}

template <class Formula, class T, class Argument>
struct Sources {
  explicit Sources(const void* const* inputs) {
    for (int k = 0; k < kArity<Formula, Argument>; ++k) at[k] = static_cast<const T*>(inputs[k]);
  }
  const T* at[kMaxMapInputs];
};

// Streams for a loop that cannot do so itself. The blocks are so short that one drains to memory
// while the next is computed. `sizes` are the inputs' bytes per element, and 0 past the last.
[[gnu::noinline]] inline void stream_in_blocks(Loop loop, const void* const* inputs,
                                               const int (&sizes)[kMaxMapInputs], void* output,
                                               int output_size, int64_t count) {
  alignas(64) uint8_t block[512];
  const int64_t length = sizeof block / output_size;
  for (int64_t done = 0; done < count; done += length) {
    const void* sources[kMaxMapInputs] = {};
    for (int k = 0; k < kMaxMapInputs && sizes[k]; ++k) {
      sources[k] = static_cast<const char*>(inputs[k]) + done * sizes[k];
    }
    char* target = static_cast<char*>(output) + done * output_size;
    if (count - done < length) return loop(sources, target, count - done, false);
    loop(sources, block, length, false);
    for (size_t i = 0; i < sizeof block; i += kVectorBytes) stream(target + i, load(block + i));
  }
}

template <class Formula, class T>
[[gnu::flatten]] void by_element(const void* const* inputs, void* output, int64_t count,
                                 bool streams) {
  const Sources<Formula, T, T> in(inputs);
  const auto at = [&](int64_t i) { return apply<Formula>([&](int k) { return in.at[k][i]; }); };
  using Out = std::conditional_t<std::is_same_v<decltype(at(0)), bool>, uint8_t, T>;
  if (streams) {
    constexpr int size = sizeof(T), arity = kArity<Formula, T>;
    return stream_in_blocks(by_element<Formula, T>, inputs,
                            {size, arity > 1 ? size : 0, arity > 2 ? size : 0}, output, sizeof(Out),
                            count);
  }
  Out* out = static_cast<Out*>(output);
  OL_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) out[i] = at(i);
}

// Far enough ahead to cover memory's latency behind a long formula.
inline constexpr int64_t kPrefetchFloats = 512;

template <class Formula>
[[gnu::flatten]] void by_vector(const void* const* inputs, void* output, int64_t count,
                                bool streams) {
  const Sources<Formula, float, Floats> in(inputs);
  float* out = static_cast<float*>(output);
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    const Floats result = apply<Formula>([&](int k) { return load(in.at[k] + i); });
    if (streams) {
      __builtin_prefetch(in.at[0] + i + kPrefetchFloats);
      stream(out + i, result);
    } else {
      store(out + i, result);
    }
  }
  if (i == count) return;
  // The tail goes through the loop above on padded copies, so the formula is compiled only once.
  float padded[kMaxMapInputs][kLanes<float>] = {}, result[kLanes<float>];
  for (int k = 0; k < kArity<Formula, Floats>; ++k) {
    store(padded[k], load_partial(in.at[k] + i, count - i));
  }
  const void* const tails[] = {padded[0], padded[1], padded[2]};
  Loop volatile again = by_vector<Formula>;
  again(tails, result, kLanes<float>, false);
  store_partial(out + i, load(result), count - i);
}

// For a formula on single values, which the compiler vectorises.
template <class... Types, class Formula>
Loop scalar_loop(DType type, Formula) {
  Loop loop = nullptr;
  dispatch<Types...>(type, [&]<class T>() { loop = by_element<Formula, T>; });
  return loop;
}

template <class Formula>
Loop integer_loop(DType type, Formula formula) {
  return scalar_loop<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      type, formula);
}

template <class Formula>
Loop number_loop(DType type, Formula formula) {
  if (kIntegers.contains(type)) return integer_loop(type, formula);
  return scalar_loop<float, double>(type, formula);
}

template <class Formula>
Loop boolean_loop(Formula) {
  return by_element<Formula, uint8_t>;
}

// For a formula that gives the same bits for signed and unsigned integers, as addition does.
template <class Formula>
Loop bits_loop(DType type, Formula) {
  switch (item_size(type)) {
    case 1:
      return by_element<Formula, uint8_t>;
    case 2:
      return by_element<Formula, uint16_t>;
    case 4:
      return by_element<Formula, uint32_t>;
    default:
      return by_element<Formula, uint64_t>;
  }
}

// For a formula that takes vectors of float, and also single doubles.
template <class Formula>
Loop real_loop(DType type, Formula formula) {
  return type == DType::Float ? by_vector<Formula> : scalar_loop<double>(type, formula);
}

template <class Formula>
Loop wrapping_loop(DType type, Formula formula) {
  return kIntegers.contains(type) ? bits_loop(type, formula) : real_loop(type, formula);
}

// `value` as a vector of float or as a double, whichever `like` is.
OL_INLINE Floats constant_like(Floats, double value) { return splat<float>(value); }
OL_INLINE double constant_like(double, double value) { return value; }

}  // namespace onnx_light::OL_ISA
