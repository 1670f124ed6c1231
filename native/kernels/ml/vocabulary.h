// Looking values up among keys that are known when the plan is made.
#pragma once

#include <string_view>
#include <vector>

#include "core/node.h"

namespace onnx_light {

// From 64-bit keys to indices, by open addressing.
class HashTable {
 public:
  static constexpr int64_t kMissing = -1;

  explicit HashTable(int64_t most_keys);

  // Where the key may be a hash, `confirms(index)` tells whether an entry really is the one sought.
  template <class Confirm>
  int64_t find(uint64_t key, Confirm confirms) const {
    return slots_[locate(key, confirms)].index;
  }
  // The key's index, to be assigned; kMissing if the key is new.
  template <class Confirm>
  int64_t& insert(uint64_t key, Confirm confirms) {
    Slot& slot = slots_[locate(key, confirms)];
    slot.key = key;
    return slot.index;
  }
  static constexpr auto kExact = [](int64_t) { return true; };

 private:
  struct Slot {
    uint64_t key = 0;
    int64_t index = kMissing;
  };

  template <class Confirm>
  size_t locate(uint64_t key, Confirm confirms) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    for (size_t at = (key ^ key >> 32) * kGoldenRatio >> shift_;; at = (at + 1) & last_) {
      const Slot& slot = slots_[at];
      if (slot.index == kMissing || (slot.key == key && confirms(slot.index))) return at;
    }
  }

  int shift_;
  size_t last_;
  std::vector<Slot> slots_;
};

// Keys are strings, integers or reals. All NaNs are one key, as are both zeros.
class Vocabulary {
 public:
  explicit Vocabulary(Tensor keys);

  const Tensor& keys() const { return keys_; }
  // The position of the last key that equals each of `count` elements, or the number of keys.
  // Raises unless the elements are of the keys' kind.
  void find(const Tensor& tensor, int64_t first, int64_t count, int64_t* positions) const;
  int64_t find(std::string_view text) const;

 private:
  void index_small_integers();

  Tensor keys_;
  HashTable table_;
  // If the keys are small integers: the position of each, and at the end that of any other value.
  std::vector<int64_t> direct_;
};

// A list, or one value, of strings, integers or floats as a tensor of rank 1.
Tensor attribute_values(const Node& node, std::string_view name);

}  // namespace onnx_light
