#include "kernels/indexing/index_loops.h"

#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

// Without a branch, so that the compiler vectorises it: a bad index leaves a sign bit behind.
template <class Index>
bool resolve(const Index* indices, int64_t count, int64_t extent, int64_t stride,
             int64_t* __restrict positions) {
  int64_t signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i];
    positions[i] = index + (index >> 63 & extent);
    signs |= positions[i] | (extent - 1 - positions[i]);
  }
  if (stride != 1) {
    for (int64_t i = 0; i < count; ++i) positions[i] *= stride;
  }
  return signs >= 0;
}

// For each pattern of eight flags, the numbers of those that are set.
struct SetBits {
  constexpr SetBits() {
    for (int pattern = 0; pattern < 256; ++pattern) {
      for (int bit = 0; bit < 8; ++bit) {
        if (pattern >> bit & 1) numbers[pattern][counts[pattern]++] = bit;
      }
    }
  }
  uint8_t numbers[256][8] = {};
  uint8_t counts[256] = {};
};
constexpr SetBits kSetBits;

// One bit for each of eight bytes, set unless the byte is zero.
unsigned pattern_of(const char* flags) {
  constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f, kGatherTopBits = 0x0002040810204081;
  uint64_t word;
  __builtin_memcpy(&word, flags, sizeof word);
  const uint64_t top_bits = (((word & kLowBits) + kLowBits) | word) & ~kLowBits;
  return top_bits * kGatherTopBits >> 56;
}

}  // namespace

bool resolve_int32(const int32_t* indices, int64_t count, int64_t extent, int64_t stride,
                   int64_t* positions) {
  return resolve(indices, count, extent, stride, positions);
}

bool resolve_int64(const int64_t* indices, int64_t count, int64_t extent, int64_t stride,
                   int64_t* positions) {
  return resolve(indices, count, extent, stride, positions);
}

void add_ramp(int64_t* positions, int64_t count, int64_t first, int64_t step) {
  for (int64_t i = 0; i < count; ++i, first += step) positions[i] += first;
}

int64_t count_true(const char* flags, int64_t count) {
  uint16_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += flags[i] != 0;
  return total;
}

int64_t list_true(const char* flags, int64_t count, int64_t first, int64_t* __restrict positions) {
  int64_t found = 0, i = 0;
  // Writes all eight and keeps those that count: a branch on each flag would be mispredicted.
  for (; i + 8 <= count; i += 8) {
    const unsigned pattern = pattern_of(flags + i);
    for (int k = 0; k < 8; ++k) positions[found + k] = first + i + kSetBits.numbers[pattern][k];
    found += kSetBits.counts[pattern];
  }
  for (; i < count; ++i) {
    if (flags[i]) positions[found++] = first + i;
  }
  return found;
}

}  // namespace onnx_light::OL_ISA
