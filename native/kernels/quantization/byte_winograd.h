// Winograd's F(2, 3) in integers, for 3 by 3 convolutions on CPUs without dot products. It needs
// 16 products for 36, each of 16 bits as an exact product of bytes is there anyway. With the filter
// transform doubled along each axis nothing is a fraction, and the sums are exactly four times the
// true ones.
#pragma once

#include "kernels/quantization/byte_loops.h"

namespace onnx_light {

// Four times a sum over more could pass 32 bits.
inline constexpr int64_t kMostWinogradChannels = 1792;
inline constexpr int64_t kMostWinogradTiles = 66;

// Images with their border, and with at least 32 channels, last and in fours. B has no zero points
// and no spills. Tiles of 2 by 2 outputs are numbered through all images.
struct ByteWinograd {
  const uint8_t* x;
  int64_t height, width, channels;
  uint8_t flip;
  int32_t zero_point;  // After the flip.
  PackedBytes b;
  ByteResult result;
};

// In words, for that many tiles.
OL_SIMD_DECLARE(int64_t winograd_scratch_size(int64_t tiles, int64_t channels));
// The rows of `part` are tiles, and it starts at a panel.
OL_SIMD_DECLARE(void convolve_winograd(const ByteWinograd& problem, const Block& part,
                                       int32_t* scratch));

}  // namespace onnx_light
