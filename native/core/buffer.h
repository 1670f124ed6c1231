// Reference-counted, 64-byte aligned memory from one pool per process.
#pragma once

#include <cstdint>

namespace onnx_light {

struct Buffer {
  void* data;
  int64_t capacity;
  int64_t references;
  int64_t strings;  // How many std::string objects live in `data`.
  Buffer* next;     // While cached: the next one of its size class.
  uint64_t released_at;
  // For memory that is not the pool's, and is never written to: called with its last reference.
  void (*dispose)(Buffer*) = nullptr;
};

Buffer* acquire_buffer(int64_t bytes);  // Uninitialised, with one reference.
void retain(Buffer* buffer);
void release(Buffer* buffer);
bool is_unique(const Buffer* buffer);

struct PoolStatistics {
  int64_t live_bytes, cached_bytes, system_allocations;
};
PoolStatistics pool_statistics();

// While one exists, what this thread releases goes back to the system. Set-up frees weights whose
// sizes no run will ask for again.
class UncachedScope {
 public:
  UncachedScope();
  ~UncachedScope();
  UncachedScope(const UncachedScope&) = delete;
};

}  // namespace onnx_light
