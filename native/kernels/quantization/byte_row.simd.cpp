#include "kernels/quantization/byte_loops.h"
#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {

void multiply_unpacked(const int16_t* a, const uint8_t* b, int64_t k, int64_t n, int64_t columns,
                       uint8_t flip, int32_t* sums) {
  constexpr int kShorts = 2 * kWords, kPairs = 4;
  const int64_t whole = columns / kShorts * kShorts;
  const int16_t flips = flip;
  __builtin_memset(sums, 0, columns * sizeof(int32_t));
  for (int64_t top = 0; top < k; top += 2 * kPairs) {
    const uint8_t* rows[2 * kPairs];
    Ints factors[kPairs];
    OL_UNROLL for (int i = 0; i < 2 * kPairs; ++i) rows[i] = b + at_most(top + i, k - 1) * n;
    OL_UNROLL for (int i = 0; i < kPairs; ++i) factors[i] = broadcast_word(a + top + 2 * i);
    for (int64_t j = 0; j < whole; j += kShorts) {
      Ints low = {}, high = {};
      OL_UNROLL for (int i = 0; i < kPairs; ++i) {
        const Shorts even = load_as_shorts(rows[2 * i] + j) ^ flips,
                     odd = load_as_shorts(rows[2 * i + 1] + j) ^ flips;
        low += multiply_pairs(bit_cast<Ints>(zip<0>(even, odd, CountUp<kShorts>())), factors[i]);
        high += multiply_pairs(bit_cast<Ints>(zip<1>(even, odd, CountUp<kShorts>())), factors[i]);
      }
      store(sums + j, load(sums + j) + unzip<0>(low, high));
      store(sums + j + kWords, load(sums + j + kWords) + unzip<1>(low, high));
    }
    for (int64_t j = whole; j < columns; ++j) {
      OL_UNROLL for (int i = 0; i < 2 * kPairs; ++i) sums[j] += a[top + i] * (rows[i][j] ^ flip);
    }
  }
}

}  // namespace onnx_light::OL_ISA
