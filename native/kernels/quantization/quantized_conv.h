// The inputs of QLinearConv. In the internal domain its bias may be FLOAT, and so is its result if
// it has no scale.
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
  // Only there, and with the channels last: a QLinearAdd of the result and this, to these codes.
  kAddend,
  kAddendScale,
  kAddendZero,
  kSumScale,
  kSumZero
};

inline constexpr const char *kSumMinimum = "fused.sum_minimum", *kSumMaximum = "fused.sum_maximum";

}  // namespace onnx_light::qlinear_conv
