// What the *.simd.cpp files of this folder share.
#pragma once

#include "kernels/convolution/channels_last/loops.h"
#include "simd/vec.h"

#define OL_UNROLLED _Pragma("GCC unroll 8")

namespace onnx_light::OL_ISA {

inline constexpr int kWidth = kLanes<float>;
// With kTilePixels rows of sums, these fill the registers.
inline constexpr int kMostVectors = kVectorRegisters / 8;

// Up to a vector: `count` is how many floats there are from here on.
OL_INLINE Floats load_some(const float* source, int64_t count) {
  return count >= kWidth ? load(source) : load_partial(source, count);
}

OL_INLINE void store_some(float* target, Floats v, int64_t count) {
  if (count >= kWidth) return store(target, v);
  store_partial(target, v, count);
}

using Longs = Vec<int64_t>;

OL_INLINE auto is_inside(Longs positions, int64_t size) {
  return bit_cast<Vec<uint64_t>>(positions) < static_cast<uint64_t>(size);
}

// In registers, where no store can be thought to change it. The sums hold the bias already.
class ResultWriter {
 public:
  OL_INLINE explicit ResultWriter(const PixelResults& results)
      : y_(results.y),
        addend_(results.addend),
        minimum_(splat(results.minimum)),
        maximum_(splat(results.maximum)) {}

  OL_INLINE void write(int64_t offset, Floats sums, int64_t count) const {
    if (addend_) sums += load_some(addend_ + offset, count);
    store_some(y_ + offset, min(maximum_, max(minimum_, sums)), count);
  }

 private:
  float* y_;
  const float* addend_;
  Floats minimum_, maximum_;
};

}  // namespace onnx_light::OL_ISA
