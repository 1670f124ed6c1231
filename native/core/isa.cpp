#include "core/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace onnx_light {
namespace {

Isa detect_isa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  unsigned eax, ebx, ecx, edx;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return Isa::Baseline;
  }
#ifdef OL_EMULATE_AVX512
  return Isa::Avx512;
#else
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::Avx512 : Isa::Avx2;
#endif
#else
  return Isa::Baseline;
#endif
}

}  // namespace

Isa best_isa() {
  static const Isa best = detect_isa();
  return best;
}

const char* isa_name(Isa isa) {
  static constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace onnx_light
