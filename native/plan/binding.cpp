#include "plan/binding.h"

#include <algorithm>

namespace onnx_light {
namespace {

bool has_weights(const Model& model, const Node& node) {
  const auto is_weight = [&](ValueId id) {
    if (id == kOmitted) return false;
    const ValueInfo& info = model.values[id];
    return info.is_weight() || (info.is_constant && info.type.has_shape && info.constant.is_none());
  };
  return std::ranges::any_of(node.inputs, is_weight);
}

}  // namespace

bool has_open_sizes(const Model& model) {
  return std::ranges::any_of(model.graphs.back().inputs, [&](ValueId id) {
    const StaticType& type = model.values[id].type;
    return !type.has_shape || std::ranges::any_of(type.shape, is_symbol);
  });
}

void share_prepared_steps(Model& model, const Executable& compiled) {
  // A weight that is read as it is, such as a table of positions, can still be folded.
  for (const Subgraph& graph : compiled.environment.graphs) {
    for (const Step& step : graph.steps) {
      for (const Operand& input : step.inputs) {
        if (step.kernel || !input.constant.is_tensor()) continue;
        ValueInfo& info = model.values[input.id];
        if (input.constant.element_type() == info.type.element_type) info.constant = input.constant;
      }
    }
  }
  for (size_t index = 0; index < model.graphs.size(); ++index) {
    const Step* step = compiled.environment.graphs[index].steps.data();
    for (GraphNode& node : model.graphs[index].nodes) {
      const auto is_as_given = [&](const Operand& input) {
        return input.id == kOmitted || !model.values[input.id].is_constant ||
               input.constant.element_type() == model.values[input.id].type.element_type;
      };
      const bool has_own_form = step->kernel || !std::ranges::all_of(step->inputs, is_as_given);
      const bool lost_attributes = node.attributes.size() < step->node->attributes.size();
      if (lost_attributes || (has_own_form && has_weights(model, node))) node.prepared = step;
      ++step;
    }
  }
}

Model with_shapes_of(const Model& generic, const std::vector<Value>& inputs) {
  Model model = generic;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    StaticType& type = model.values[model.graphs.back().inputs[i]].type;
    const Shape& shape = inputs[i].tensor().shape();
    for (int64_t axis = 0; axis < type.shape.size(); ++axis) {
      if (is_symbol(type.shape[axis])) model.symbols.bind(type.shape[axis], shape[axis]);
    }
    type.has_shape = true;
    type.shape = shape;
  }
  for (ValueInfo& info : model.values) {
    for (int64_t& size : info.type.shape) size = model.symbols.resolve(size);
    for (int64_t& entry : info.entries) entry = model.symbols.resolve(entry);
  }
  for (Graph& graph : model.graphs) {
    for (GraphNode& node : graph.nodes) node.is_new = true;
  }
  return model;
}

}  // namespace onnx_light
