// The one thing that an elementwise operator brings: its work on contiguous arrays.
#pragma once

#include <cstdint>

namespace onnx_light {

inline constexpr int kMaxMapInputs = 3;

// The output may be the same memory as an input. With `streams` it is aligned to a cache line, and
// is written past the caches.
using Loop = void (*)(const void* const* inputs, void* output, int64_t count, bool streams);

}  // namespace onnx_light
