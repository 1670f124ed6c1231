// The inner loops behind order.h.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// Loops may touch this many keys past the last one in use.
inline constexpr int64_t kKeyPadding = 16;

// Keys, and the positions that they came from.
struct KeyList {
  void* keys;
  int64_t* positions;
};

struct OrderLoops {
  // `x` holds floats or integers of the keys' width.
  void (*make_keys)(bool is_float, const void* x, int64_t count, bool reverse, void* keys);
  // As Ranker::least. Each list has room for `count` entries and the padding.
  const int64_t* (*least)(const void* keys, int64_t count, int64_t k, KeyList list, KeyList spare);
};

OrderLoops order_loops(int64_t key_size, Isa isa);

}  // namespace onnx_light
