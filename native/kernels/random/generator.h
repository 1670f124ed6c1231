// Random numbers. ONNX fixes no algorithm; this is the one of its reference, so that a case with a
// seed can be verified. Like the reference, a seeded node gives the same result on every run.
#pragma once

#include "core/node.h"

namespace onnx_light {

// The Mersenne Twister MT19937, with 53 bits to a draw. std::mt19937 gives the same numbers, but
// one at a time and with a branch, which measured 6 times slower.
class Generator {
 public:
  // From the node's `seed`, an integer or a float; without one, from the system.
  explicit Generator(const Node& node);

  // In [0, 1).
  double uniform() {
    if (next_ == kDraws) refill();
    return draws_[next_++];
  }
  double normal() {
    while (next_normal_ == normal_count_) refill_normals();
    return normals_[next_normal_++];
  }

 private:
  static constexpr int kWords = 624, kDraws = kWords / 2;
  void refill();
  void refill_normals();

  uint32_t state_[2 * kWords];  // The second half is where the next state is made.
  double draws_[kDraws], normals_[kDraws];
  int next_ = kDraws, next_normal_ = 0, normal_count_ = 0;
};

}  // namespace onnx_light
