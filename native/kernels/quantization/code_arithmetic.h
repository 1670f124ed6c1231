// Elementwise work on 8-bit codes.
#pragma once

#include "kernels/quantization/codes.h"

namespace onnx_light {

struct Quantized {
  const Tensor& codes;
  Quantization quantization;
};

// They broadcast.
Tensor add_quantized(const NodeScope& scope, const Quantized& a, const Quantized& b,
                     const Quantization& result, const Rounding8& rounding);

// Each byte of `x` picks one of the 256 elements of `table`, which are bytes too.
Tensor look_up(const NodeScope& scope, const Tensor& x, const Tensor& table);
// The 256 bytes, in order, as this type.
Tensor all_codes(DType type);

}  // namespace onnx_light
