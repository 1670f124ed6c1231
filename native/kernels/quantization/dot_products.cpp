#include "kernels/quantization/dot_products.h"

#include <cstdlib>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace onnx_light {
namespace {

bool cpu_has_dot_products([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  // A hypervisor traps cpuid, so each leaf is read once.
  static const bool avx512_vnni = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx >> 11 & 1);
  }();
  static const bool avx_vnni = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
  }();
  return isa == Isa::Avx512 ? avx512_vnni : isa == Isa::Avx2 && avx_vnni;
#else
  return false;
#endif
}

}  // namespace

bool has_dot_products(Isa isa) {
  const char* setting = std::getenv("ONNX_LIGHT_DOT_PRODUCTS");
  return cpu_has_dot_products(isa) && !(setting && std::string_view(setting) == "off");
}

}  // namespace onnx_light
