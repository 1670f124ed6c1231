// The scale and the zero point of a whole 8-bit tensor.
#pragma once

#include "kernels/quantization/byte_weights.h"

namespace onnx_light {

// What passes add to an operator that makes codes: bounds on its real result.
inline constexpr const char *kCodesMinimum = "fused.minimum", *kCodesMaximum = "fused.maximum";

struct Quantization {
  // From the inputs `scale` and `scale + 1`, the zero point, which may be omitted.
  static Quantization of(const Context& ctx, int scale, DType type);
  // As DynamicQuantizeLinear chooses it.
  static Quantization covering(const NodeScope& scope, const Tensor& x);

  // To this type, and to the codes of real values from `minimum` to `maximum`.
  Rounding8 rounding(float minimum = -__builtin_inff(), float maximum = __builtin_inff()) const;
  Rounding8 rounding(const Node& node) const;
  int32_t unsigned_zero() const { return zero_point + unsigned_flip(type); }
  float real(uint8_t byte) const {
    return ((byte ^ unsigned_flip(type)) - unsigned_zero()) * scale;
  }

  Tensor quantize(const NodeScope& scope, const Tensor& reals) const;
  Tensor dequantize(const NodeScope& scope, const Tensor& codes) const;

  DType type;
  float scale;
  int32_t zero_point;
};

CodeSum sum_of(float own_scale, const Quantization& other, float result_scale, Rounding8 rounding);

// Of one element, and of this type; `fallback` if the input is omitted.
double scalar_input(const Context& ctx, int index, TypeSet types, double fallback = 0);

}  // namespace onnx_light
