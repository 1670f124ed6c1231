// The two ceilings of a roofline, measured on the pool's threads.
#pragma once

#include <cstdint>

#include "core/isa.h"

namespace onnx_light {

// Each is the best of the trials that fit in `seconds`, since noise only ever slows one down.
// Of float32 multiply-adds in registers, which count two each.
double peak_flops_per_second(Isa isa, int threads, double seconds);
// Of reading `bytes`, which should be well above what the caches hold.
double peak_bytes_per_second(Isa isa, int threads, int64_t bytes, double seconds);

}  // namespace onnx_light
