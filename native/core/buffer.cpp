#include "core/buffer.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <utility>

#include "core/error.h"

#if defined(__SANITIZE_ADDRESS__)
#define OL_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define OL_SANITIZED 1
#endif
#endif

namespace onnx_light {
namespace {

#ifdef OL_SANITIZED
constexpr bool kPooled = false;  // Exact sizes and no reuse, so that every stray access is seen.
#else
constexpr bool kPooled = true;
#endif

constexpr int64_t kAlignment = 64;
constexpr int64_t kMappedFrom = 128 << 10;
constexpr int64_t kHugePage = 2 << 20;
constexpr int kClassesPerDoubling = 4;  // Rounding up wastes at most a fifth.
constexpr int kClassCount = 64 * kClassesPerDoubling;
// The cache may hold twice what was ever in use at once, and this much more.
constexpr int64_t kCacheAllowance = 32 << 20;

int size_class(int64_t bytes) {
  if (bytes <= kAlignment * kClassesPerDoubling) return bytes ? (bytes - 1) / kAlignment : 0;
  const int shift = 61 - __builtin_clzll(bytes - 1);
  return (shift - 6) * kClassesPerDoubling + ((bytes - 1) >> shift);
}

int64_t class_capacity(int index) {
  if (index < kClassesPerDoubling) return (index + 1) * kAlignment;
  return int64_t{index % kClassesPerDoubling + 5} << (index / kClassesPerDoubling + 5);
}

void* map_pages(int64_t bytes) {
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (!slack) return mapped;
  const int64_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* aligned = static_cast<char*>(mapped) + lead;
  if (lead) munmap(mapped, lead);
  munmap(aligned + bytes, slack - lead);
#ifdef MADV_HUGEPAGE
  madvise(aligned, bytes, MADV_HUGEPAGE);
#endif
  return aligned;
}

bool is_mapped(int64_t capacity) { return kPooled && capacity >= kMappedFrom; }

Buffer* allocate(int64_t capacity) {
  void* data = nullptr;
  if (is_mapped(capacity)) {
    data = map_pages(capacity);
  } else if (posix_memalign(&data, kAlignment, capacity) != 0) {
    data = nullptr;
  }
  if (!data) throw std::bad_alloc();
  return new Buffer{data, capacity, 0, 0, nullptr, 0};
}

void deallocate(Buffer* buffer) {
  if (is_mapped(buffer->capacity)) {
    munmap(buffer->data, buffer->capacity);
  } else {
    std::free(buffer->data);
  }
  delete buffer;
}

// Constant-initialised and never destroyed: arrays can outlive every static object.
struct Pool {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  Buffer* cached[kClassCount] = {};
  PoolStatistics statistics = {};
  int64_t peak_live_bytes = 0;
  uint64_t clock = 0;

  Buffer* pop(int index) {
    Buffer* buffer = cached[index];
    cached[index] = buffer->next;
    statistics.cached_bytes -= buffer->capacity;
    return buffer;
  }

  // Up to twice the size will do: a network's shrinking activations then share a few buffers.
  Buffer* find(int index) {
    const int last = class_capacity(index) >= kMappedFrom ? index + kClassesPerDoubling : index;
    for (; index <= last; ++index) {
      if (cached[index]) return pop(index);
    }
    return nullptr;
  }

  void evict_stalest() {
    int stalest = -1;
    for (int i = 0; i < kClassCount; ++i) {
      if (!cached[i]) continue;
      if (stalest < 0 || cached[i]->released_at < cached[stalest]->released_at) stalest = i;
    }
    deallocate(pop(stalest));
  }
};

// The last few buffers that set-up has freed. One layer's packed weights then go where the last
// layer's raw ones were, and not into fresh pages, which the system must first clear.
struct Spares {
  static constexpr int kMost = 4;
  static constexpr int64_t kLargest = 16 << 20;
  Buffer* buffers[kMost] = {};  // The newest first.

  Buffer* take(int64_t capacity) {
    for (Buffer*& buffer : buffers) {
      if (buffer && buffer->capacity == capacity) return std::exchange(buffer, nullptr);
    }
    return nullptr;
  }

  void keep(Buffer* buffer) {
    if (is_mapped(buffer->capacity) && buffer->capacity <= kLargest) {
      for (int i = 0; i < kMost && buffer; ++i) std::swap(buffer, buffers[i]);
    }
    if (buffer) deallocate(buffer);
  }

  void clear() {
    for (Buffer*& buffer : buffers) {
      if (buffer) deallocate(std::exchange(buffer, nullptr));
    }
  }
};

constinit Pool pool;
thread_local int uncached_scopes = 0;
thread_local Spares spares;

void lock_pool() { pthread_mutex_lock(&pool.mutex); }
void unlock_pool() { pthread_mutex_unlock(&pool.mutex); }
[[maybe_unused]] const int fork_handlers = pthread_atfork(lock_pool, unlock_pool, unlock_pool);

struct PoolLock {
  PoolLock() { lock_pool(); }
  ~PoolLock() { unlock_pool(); }
};

// The system would grant more than it has, and kill the process on first touch.
const int64_t physical_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);

}  // namespace

Buffer* acquire_buffer(int64_t bytes) {
  OL_CHECK(bytes >= 0 && bytes <= physical_bytes, "a tensor of ", bytes,
           " bytes does not fit in this machine's memory");
  const int index = size_class(bytes);
  PoolLock lock;
  Buffer* buffer = uncached_scopes ? spares.take(class_capacity(index)) : pool.find(index);
  if (!buffer) {
    buffer = allocate(kPooled ? class_capacity(index) : bytes);
    ++pool.statistics.system_allocations;
  }
  pool.statistics.live_bytes += buffer->capacity;
  if (pool.statistics.live_bytes > pool.peak_live_bytes) {
    pool.peak_live_bytes = pool.statistics.live_bytes;
  }
  buffer->references = 1;
  return buffer;
}

void retain(Buffer* buffer) { __atomic_add_fetch(&buffer->references, 1, __ATOMIC_RELAXED); }

bool is_unique(const Buffer* buffer) {
  return !buffer->dispose && __atomic_load_n(&buffer->references, __ATOMIC_ACQUIRE) == 1;
}

void release(Buffer* buffer) {
  if (__atomic_sub_fetch(&buffer->references, 1, __ATOMIC_ACQ_REL) > 0) return;
  if (buffer->dispose) return buffer->dispose(buffer);
  while (buffer->strings > 0) {
    static_cast<std::string*>(buffer->data)[--buffer->strings].~basic_string();
  }
  PoolLock lock;
  pool.statistics.live_bytes -= buffer->capacity;
  if (!kPooled) return deallocate(buffer);
  if (uncached_scopes) return spares.keep(buffer);
  Buffer*& head = pool.cached[size_class(buffer->capacity)];
  buffer->next = head;
  buffer->released_at = ++pool.clock;
  head = buffer;
  pool.statistics.cached_bytes += buffer->capacity;
  while (pool.statistics.cached_bytes > 2 * pool.peak_live_bytes + kCacheAllowance) {
    pool.evict_stalest();
  }
}

PoolStatistics pool_statistics() {
  PoolLock lock;
  return pool.statistics;
}

UncachedScope::UncachedScope() { ++uncached_scopes; }
UncachedScope::~UncachedScope() {
  if (--uncached_scopes == 0) spares.clear();
}

}  // namespace onnx_light
