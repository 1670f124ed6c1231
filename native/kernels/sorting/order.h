// Putting numbers of any type in order, through integer keys.
#pragma once

#include "core/context.h"

namespace onnx_light {

// A FLOAT, DOUBLE, INT32 or INT64 tensor whose elements are ordered as those of `x`, which holds
// numbers or booleans. Only the order is kept, not always the values.
Tensor comparable(const NodeScope& scope, const Tensor& x);

// Signed integers of the same width that sort as the elements of a comparable type do, or in
// reverse. Both zeros have one key; so have all NaNs, and it is above infinity's. `keys` may be
// `x`.
void make_keys(Isa isa, DType type, const void* x, int64_t count, bool reverse, void* keys);

// Finds the least keys of lines of up to `capacity` keys, each of `key_size` bytes: 4 or 8.
class Ranker {
 public:
  Ranker(Isa isa, int64_t key_size, int64_t capacity);

  // The positions of the `k` least of `count` keys: least first, and the earlier of equal ones.
  // The result lasts until the next call.
  const int64_t* least(const void* keys, int64_t count, int64_t k);

 private:
  Isa isa_;
  int64_t key_size_, capacity_;
  Scratch<int64_t> memory_;
};

}  // namespace onnx_light
