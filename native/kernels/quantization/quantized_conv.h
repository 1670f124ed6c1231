// The inputs of QLinearConv, and what passes may add to it.
#pragma once

namespace onnx_light::qlinear_conv {

enum Input {
  kX,
  kXScale,
  kXZero,
  kW,
  kWScale,
  kWZero,
  kYScale,
  kYZero,
  kBias,
  // Only in the internal domain: a QLinearAdd of the result and this, to these codes.
  kAddend,
  kAddendScale,
  kAddendZero,
  kSumScale,
  kSumZero
};

inline constexpr const char *kSumMinimum = "fused.sum_minimum", *kSumMaximum = "fused.sum_maximum";

}  // namespace onnx_light::qlinear_conv
