// Writing results past the caches. An ordinary store first reads the line that it overwrites,
// which is wasted when the line will be evicted before anything uses it.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// Whether a kernel that reads and writes so many bytes in all would overflow the last cache.
bool pays_to_stream(int64_t bytes, int threads);

// Copies from a block in the cache. The thread must end_streaming() before another reads `target`.
void stream_bytes(Isa isa, const void* source, void* target, int64_t bytes);
void end_streaming();

}  // namespace onnx_light
