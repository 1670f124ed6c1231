// Whether the CPU multiplies and adds four bytes in one instruction. That is a feature bit beside
// the instruction set: AVX-VNNI for avx2, AVX512-VNNI for avx512.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// Ask when a plan is made. ONNX_LIGHT_DOT_PRODUCTS=off says no, so that the code for other CPUs
// can be tested and timed on this one.
bool has_dot_products(Isa isa);

}  // namespace onnx_light
