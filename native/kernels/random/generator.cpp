#include "kernels/random/generator.h"

#include <sys/random.h>

#include <cstring>

#include "core/error.h"

namespace onnx_light {
namespace {

uint32_t seed_of(const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name != "seed") continue;
    if (attribute.kind == Attribute::Kind::Int) return attribute.ints[0];
    const float seed = node.get_float("seed");
    if (__builtin_isfinite(seed)) return static_cast<int64_t>(__builtin_fmod(seed, 0x1p32));
  }
  uint32_t seed;
  OL_CHECK(getentropy(&seed, sizeof seed) == 0, "the system has no random seed to give");
  return seed;
}

uint32_t temper(uint32_t word) {
  word ^= word >> 11;
  word ^= word << 7 & 0x9d2c5680;
  word ^= word << 15 & 0xefc60000;
  return word ^ word >> 18;
}

}  // namespace

Generator::Generator(const Node& node) {
  state_[0] = seed_of(node);
  for (uint32_t i = 1; i < kWords; ++i) {
    state_[i] = 1812433253 * (state_[i - 1] ^ state_[i - 1] >> 30) + i;
  }
}

void Generator::refill() {
  constexpr int kLag = 397;
  for (int i = 0; i < kWords; ++i) {
    const uint32_t mixed = (state_[i] & 0x80000000) | (state_[i + 1] & 0x7fffffff);
    state_[kWords + i] = state_[kLag + i] ^ mixed >> 1 ^ (-(mixed & 1) & 0x9908b0df);
  }
  std::memcpy(state_, state_ + kWords, kWords * sizeof(uint32_t));
  for (int i = 0; i < kDraws; ++i) {
    const int32_t high = temper(state_[2 * i]) >> 5, low = temper(state_[2 * i + 1]) >> 6;
    draws_[i] = high * 0x1p-27 + low * 0x1p-53;
  }
  next_ = 0;
}

// Marsaglia's polar method. The points inside the circle are picked out first, without a branch.
void Generator::refill_normals() {
  int count = 0;
  for (int i = 0; i < kDraws; i += 2) {
    const double x = normals_[count + 1] = 2 * uniform() - 1;
    const double y = normals_[count] = 2 * uniform() - 1;
    const double square = x * x + y * y;
    count += 2 * ((square < 1) & (square > 0));
  }
  for (double* point = normals_; point < normals_ + count; point += 2) {
    const double square = point[1] * point[1] + point[0] * point[0];
    const double factor = __builtin_sqrt(-2 * __builtin_log(square) / square);
    point[0] *= factor, point[1] *= factor;
  }
  next_normal_ = 0, normal_count_ = count;
}

}  // namespace onnx_light
