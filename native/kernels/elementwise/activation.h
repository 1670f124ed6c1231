// An activation that another kernel applies to its FLOAT results, while they are in the cache.
#pragma once

#include "core/kernel.h"
#include "kernels/elementwise/loop.h"

namespace onnx_light {

class Activation {
 public:
  Activation() = default;
  // `name` is that of the operator, such as "LeakyRelu", or "FastGelu" for Gelu's tanh form. Its
  // parameters default to the operator's.
  Activation(Isa isa, std::string_view name, const std::vector<float>& parameters = {});
  // From the attributes `activation`, and `activation_params` or `activation_alpha` and its kin.
  static Activation of(Isa isa, const Node& node);
  static Activation of(const NodeScope& scope) { return of(scope.isa(), scope.node()); }

  explicit operator bool() const { return loop_; }
  void apply(float* values, int64_t count) const;

  // Whether it only clamps, which a product's epilogue does in registers.
  bool clamps = false;
  float minimum = -__builtin_inff(), maximum = __builtin_inff();

 private:
  Loop loop_ = nullptr;
  Tensor parameters_;  // A row for each, since a loop reads them as it reads its input.
};

}  // namespace onnx_light
