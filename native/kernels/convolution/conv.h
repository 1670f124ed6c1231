// What Conv of the internal domain takes beyond ONNX's.
#pragma once

namespace onnx_light {

// An input that is added to the result, broadcasting if need be; then the bounds of a clamp.
inline constexpr int kConvAddend = 3;
inline constexpr const char *kConvMinimum = "fused.minimum", *kConvMaximum = "fused.maximum";

}  // namespace onnx_light
