// Instruction sets, and calling the copy of a function that was compiled for one of them.
#pragma once

#include <cstdint>

namespace onnx_light {

// Baseline is SSE2 on x86-64 and NEON on aarch64. Avx2 includes FMA and F16C.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

Isa best_isa();  // The widest that this CPU runs.
const char* isa_name(Isa isa);

// OL_SIMD_DECLARE(void scale(float* x, int64_t n));   in namespace onnx_light, for a function that
//                                                     a *.simd.cpp file defines in OL_ISA
// OL_SIMD(ctx.isa(), scale)(x, n);                    calls the right copy
#if defined(__x86_64__)
#define OL_SIMD_DECLARE(...) \
  namespace baseline {       \
  __VA_ARGS__;               \
  }                          \
  namespace avx2 {           \
  __VA_ARGS__;               \
  }                          \
  namespace avx512 {         \
  __VA_ARGS__;               \
  }                          \
  static_assert(true)
#define OL_SIMD(isa, ...)                                                  \
  ((isa) == ::onnx_light::Isa::Avx512 ? &::onnx_light::avx512::__VA_ARGS__ \
   : (isa) == ::onnx_light::Isa::Avx2 ? &::onnx_light::avx2::__VA_ARGS__   \
                                      : &::onnx_light::baseline::__VA_ARGS__)
#else  // The plus resolves a template instance, which the comma alone would not.
#define OL_SIMD_DECLARE(...) \
  namespace baseline {       \
  __VA_ARGS__;               \
  }                          \
  static_assert(true)
#define OL_SIMD(isa, ...) (static_cast<void>(isa), +&::onnx_light::baseline::__VA_ARGS__)
#endif

}  // namespace onnx_light
