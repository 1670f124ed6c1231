// The register tiles of products of bytes, for *.simd.cpp files.
#pragma once

#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {

// A range of quads for some rows of one panel.
struct ByteTile {
  const char* a;
  const int64_t *rows, *offsets;
  int64_t quads;
  const uint32_t* b;
  const int32_t* start;  // What the sums start from,
  int64_t start_stride;  // and 0 if that is the same for all rows.
  int32_t* sums;
  const char* upcoming;  // Weights to fetch meanwhile, so many bytes for each quad.
  int64_t upcoming_step;
};

// For an A of INT16, and a B that has a row of words for each of the two pairs of a quad.
void multiply_pair_rows(const ByteTile& tile, int64_t rows, int64_t columns);

// Pair 0 or 1 of each lane's signed bytes, as INT16.
template <int Pair, int... Lanes>
OL_INLINE Shorts widen_pair(Ints quads, LaneList<Lanes...>) {
  if constexpr (kHasBytePairs) {
    const auto bytes = bit_cast<Vec<uint8_t>>(quads);
    return bit_cast<Shorts>(__builtin_shufflevector(
               bytes, bytes, (Lanes / 4 * 4 + 2 * Pair + Lanes % 4 / 2)...)) >>
           8;
  } else {
    const Words even = bit_cast<Words>(even_bytes(quads)), odd = bit_cast<Words>(odd_bytes(quads));
    return bit_cast<Shorts>(Pair ? even >> 16 | (odd & 0xffff0000) : (even & 0xffff) | odd << 16);
  }
}

template <int Pair>
OL_INLINE Shorts widen_pair(Ints quads) {
  return widen_pair<Pair>(quads, CountUp<kVectorBytes>());
}

}  // namespace onnx_light::OL_ISA
