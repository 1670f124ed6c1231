// One step of GroupQueryAttention's cache of keys, or of values.
#pragma once

#include "kernels/attention/attend.h"

namespace onnx_light {

// What a step does to one batch item, in rows.
struct CacheStep {
  int64_t kept;     // From the start of the past.
  int64_t added;    // After those.
  int64_t evicted;  // From the start of both together, once the step has read them.
};

// How the rows are stored: as floats, or as integers of `bits` with a scale.
struct CacheFormat {
  DType type;
  int64_t bits = 0;
  const Tensor* scale = nullptr;  // One value, or one for each element of each head.
};

class KvCache {
 public:
  // The present has `capacity` rows, and the step may need more. `recent` is FLOAT.
  KvCache(const Tensor* past, const Heads& recent, const CacheFormat& format,
          const CacheStep* steps, int64_t capacity);

  // Fills one head of present() and of readable(). Threads may fill different heads.
  void fill(Isa isa, int64_t batch, int64_t head) const;

  const Tensor& present() const { return present_.tensor; }
  // The kept and the added rows, as FLOAT.
  const Heads& readable() const { return readable_; }

 private:
  char* bytes(const Heads& heads, int64_t batch, int64_t head) const;
  void encode(Isa isa, const float* row, int64_t head, char* target) const;
  void decode(const char* row, int64_t head, float* target) const;
  float scale(int64_t head, int64_t column) const;

  const CacheFormat format_;
  const CacheStep* const steps_;
  // `joined_` is the present unless rows are evicted, and is readable if it is FLOAT.
  Heads past_, recent_, joined_, present_, readable_;
};

}  // namespace onnx_light
