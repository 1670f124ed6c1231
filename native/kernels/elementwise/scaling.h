// For passes: constants of one element, and the nodes that multiply by one.
#pragma once

#include <optional>

#include "graph/editor.h"

namespace onnx_light {

// In DOUBLE, a model's constants could differ from those of a fused kernel.
inline constexpr TypeSet kFusedFloats = kHalves | DType::Float;

// The value of a float constant of one element that adds no axes to `beside` by broadcasting.
inline std::optional<double> scalar_constant(const GraphEditor& graph, ValueId id, ValueId beside) {
  const Tensor value = graph.constant(id);
  if (value.size() != 1 || !kFloats.contains(value.dtype())) return {};
  if (value.rank() > 0 && value.rank() > graph.rank(beside)) return {};
  return value.to_double();
}

struct ScaledValue {
  ValueId x;
  double factor;  // Finite, and not zero.
};

// For a Mul or a Div by such a constant. `node` may be null.
inline std::optional<ScaledValue> scaling_of(const GraphEditor& graph, const Node* node) {
  if (!node || (!node->is("Mul") && !node->is("Div"))) return {};
  for (int side = 1; side >= node->is("Div"); --side) {
    const ValueId x = node->input(!side);
    const auto value = scalar_constant(graph, node->input(side), x);
    if (value && __builtin_isnormal(float(*value))) {
      return ScaledValue{x, node->is("Div") ? 1 / *value : *value};
    }
  }
  return {};
}

}  // namespace onnx_light
