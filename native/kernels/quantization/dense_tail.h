// The rest of a dense layer after a quantised product: activation(product + bias) + residual. Only
// in the internal domain can a node have more than the bias; its residual is the next input.
#pragma once

#include "kernels/elementwise/activation.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

inline constexpr int kNBitsBias = 5, kIntegerToFloatBias = 6;

class DenseTail {
 public:
  DenseTail(const Context& ctx, int bias_input, const Shape& result,
            const Activation& function = {});

  // Each may be null. So is a residual that has to be broadcast, which set_output adds.
  const float *bias = nullptr, *residual = nullptr;
  const Activation* activation = nullptr;

  bool has_more_than_bias() const { return activation || residual; }
  // For a product that has added only the bias.
  void finish(float* y, int64_t stride, const Block& block) const;
  void set_output(Context& ctx, const Tensor& y) const;

 private:
  Loop add_;
  const Tensor* unlike_residual_ = nullptr;
};

}  // namespace onnx_light
