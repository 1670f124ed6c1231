// Preparing the operands of a product of bytes.
#include "kernels/quantization/byte_loops.h"
#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// Two weights of opposite signs cannot pass 16 bits, nor can 255 * 128.
OL_INLINE auto could_saturate(Shorts pair_sums) { return abs(pair_sums) > 128; }

}  // namespace

void pack_byte_rows(const uint8_t* b, int64_t k, int64_t n, uint8_t flip, int64_t first,
                    int64_t last, uint32_t* words) {
  constexpr int64_t kQuadsAtOnce = 4;  // So that B is read along its rows.
  const int64_t quads = ceil_div(k, 4);
  const int32_t flips = flip * 0x01010101u;
  for (int64_t top = 0; top < quads; top += kQuadsAtOnce) {
    for (int64_t j = first * kBytePanel; j < last * kBytePanel; j += kWords) {
      uint32_t* target = words + j / kBytePanel * kBytePanel * quads + j % kBytePanel;
      for (int64_t q = top; q < at_most(quads, top + kQuadsAtOnce); ++q) {
        Ints quad = {};
        if (4 * q + 4 <= k && j + kWords <= n) {
          OL_UNROLL for (int i = 0; i < 4; ++i) {
            quad |= widen_bytes(load<uint8_t, kWords>(b + (4 * q + i) * n + j)) << 8 * i;
          }
          quad ^= flips;
        } else {
          for (int i = 0; i < 4 && 4 * q + i < k && j < n; ++i) {
            const auto some = load_partial<uint8_t, kWords>(b + (4 * q + i) * n + j, n - j, flip);
            quad |= (widen_bytes(some) ^ flip) << 8 * i;
          }
        }
        store(target + q * kBytePanel, bit_cast<Words>(quad));
      }
    }
  }
}

int64_t survey_panel(const uint32_t* panel, int64_t quads, int32_t* sums) {
  Ints totals[kBytePanel / kWords] = {};
  int64_t spills = 0;
  for (int64_t q = 0; q < quads; ++q, panel += kBytePanel) {
    Shorts largest = {};
    OL_UNROLL for (int v = 0; v < kBytePanel / kWords; ++v) {
      const Ints quad = load_words(panel + v * kWords);
      const Shorts pairs = even_bytes(quad) + odd_bytes(quad);
      totals[v] += add_neighbours(pairs);
      largest = max(largest, abs(pairs));
    }
    spills += any(could_saturate(largest));
  }
  __builtin_memcpy(sums, totals, sizeof totals);
  return spills;
}

void spill_panel(uint32_t* panel, int64_t quads, int64_t* spilt_quads, uint32_t* spilt_words) {
  for (int64_t q = 0; q < quads; ++q, panel += kBytePanel) {
    Ints moved[kBytePanel / kWords], all = {};
    OL_UNROLL for (int v = 0; v < kBytePanel / kWords; ++v) {
      const Ints quad = load_words(panel + v * kWords);
      const Ints pairs = bit_cast<Ints>(could_saturate(even_bytes(quad) + odd_bytes(quad)));
      all |= pairs;
      moved[v] = quad & pairs & ~0x00ff00ff;
      store(panel + v * kWords, bit_cast<Words>(quad ^ moved[v]));
    }
    if (!any(all)) continue;
    *spilt_quads++ = q;
    __builtin_memcpy(spilt_words, moved, sizeof moved);
    spilt_words += kBytePanel;
  }
}

void stage_bytes(const uint8_t* __restrict source, int64_t count, uint8_t flip, bool widens,
                 void* __restrict target) {
  if (widens) {
    for (int64_t i = 0; i < count; ++i) static_cast<int16_t*>(target)[i] = source[i] ^ flip;
  } else {
    for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(target)[i] = source[i] ^ flip;
  }
}

int32_t sum_bytes(const uint8_t* source, int64_t count, uint8_t flip) {
  Ints sums = {};
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const auto pairs = bit_cast<Vec<uint16_t>>(load(source + i) ^ flip);
    sums += add_neighbours(bit_cast<Shorts>((pairs & 0xff) + (pairs >> 8)));
  }
  int32_t sum = reduce_add(sums);
  for (; i < count; ++i) sum += source[i] ^ flip;
  return sum;
}

}  // namespace onnx_light::OL_ISA
