// Staging an input that is broadcast along rows.
#pragma once

#include "core/isa.h"

namespace onnx_light {

inline constexpr int64_t kRepeatSlack = 64;

// Writes each of `items` items of `size` bytes so many times, and up to kRepeatSlack bytes more.
OL_SIMD_DECLARE(void repeat_each(const char* source, int64_t items, int64_t size, int64_t times,
                                 char* target));

}  // namespace onnx_light
