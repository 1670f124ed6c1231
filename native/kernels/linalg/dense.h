// MatMul and Gemm of the internal domain: a dense layer, whose B is a constant matrix.
#pragma once

namespace onnx_light::dense {

// The result is alpha A B + bias, reshaped; then its activation (see Activation::of), or else its
// sum with the residual. Each step is optional. The bias is a constant with a value for each
// column, and the residual has any shape that broadcasts. `transB` and `allowzero` mean what they
// do in ONNX.
enum Input { kA, kB, kBias, kResidual, kShape };

}  // namespace onnx_light::dense
