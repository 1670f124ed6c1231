// What fusion.cpp may add to a Conv node.
#pragma once

namespace onnx_light {

// An input, shaped like the result, that is added to it; then the bounds of a clamp.
inline constexpr int kConvAddend = 3;
inline constexpr const char *kConvMinimum = "fused.minimum", *kConvMaximum = "fused.maximum";

}  // namespace onnx_light
