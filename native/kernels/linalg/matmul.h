// MatMul of the internal domain: a dense layer of FLOAT whose B is a constant matrix.
#pragma once

namespace onnx_light {

// The result is gelu(A B + bias) or A B + bias + residual, less what is absent. The bias has a
// value for each column; the residual may have any shape that broadcasts.
inline constexpr int kFusedBias = 2, kFusedResidual = 3;
inline constexpr const char* kFusedGelu = "fused_gelu";

}  // namespace onnx_light
