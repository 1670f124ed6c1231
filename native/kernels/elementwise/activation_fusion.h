// For passes that make an activation the end of another kernel, which reads it by Activation::of.
#pragma once

#include "core/node.h"

namespace onnx_light {

struct ActivationCall {
  explicit operator bool() const { return !name.empty(); }
  void write_to(Node& node) const;

  std::string_view name = {};
  std::vector<float> parameters = {};
};

// None if the node is no such activation. BiasGelu and FastGelu may have a bias as input 1.
ActivationCall activation_of(const Node& node);

}  // namespace onnx_light
