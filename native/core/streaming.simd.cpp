#include "simd/vec.h"

namespace onnx_light {
OL_SIMD_DECLARE(void stream_lines(const uint8_t* source, uint8_t* target, int64_t bytes));

void OL_ISA::stream_lines(const uint8_t* source, uint8_t* target, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kVectorBytes) stream(target + i, load(source + i));
}
}  // namespace onnx_light

#if OL_ONCE
#include <unistd.h>

#include "core/streaming.h"

namespace onnx_light {
namespace {

constexpr int64_t kLineBytes = 64;
// A server reports all its slices together, but a core's neighbours use most of them.
constexpr int64_t kLargestUsefulCache = 32 << 20;

int64_t last_cache_bytes() {
#if defined(_SC_LEVEL3_CACHE_SIZE)
  const int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
  if (reported > 0 && reported < kLargestUsefulCache) return reported;
#endif
  return kLargestUsefulCache;
}

}  // namespace

bool pays_to_stream([[maybe_unused]] int64_t bytes, int threads) {
  static const int64_t cache = last_cache_bytes();
  // Several threads fill the path to memory, so for them even a cache that holds only part is
  // faster.
  const int64_t threshold = cache / 4 * (threads == 1 ? 3 : 5);
#if defined(__x86_64__)
  return bytes >= threshold;
#else
  static_cast<void>(threshold);
  return false;  // Arm's cores detect streams of stores by themselves.
#endif
}

void stream_bytes(Isa isa, const void* source, void* target, int64_t bytes) {
  const auto* from = static_cast<const uint8_t*>(source);
  auto* to = static_cast<uint8_t*>(target);
  // Only whole lines: a line that is streamed in parts is written to memory several times.
  const int64_t to_boundary = -reinterpret_cast<intptr_t>(to) & (kLineBytes - 1);
  const int64_t head = to_boundary < bytes ? to_boundary : bytes;
  const int64_t tail = (bytes - head) % kLineBytes;
  if (head) __builtin_memcpy(to, from, head);
  OL_SIMD(isa, stream_lines)(from + head, to + head, bytes - head - tail);
  if (tail) __builtin_memcpy(to + bytes - tail, from + bytes - tail, tail);
}

void end_streaming() { OL_ISA::finish_streaming(); }

}  // namespace onnx_light
#endif
