// Removes nodes whose result is their input.
#include <algorithm>

#include "graph/pass.h"

namespace onnx_light {
namespace {

bool is_all(const Tensor& constant, double wanted) {
  if (!(kNumbers | DType::Bool).contains(constant.dtype()) || constant.size() > 64) return false;
  for (int64_t i = 0; i < constant.size(); ++i) {
    if (constant.view(i, {}).to_double() != wanted) return false;
  }
  return true;
}

// Whether `id` is a constant of this one number, which does not make `other` any larger.
bool is_neutral(const GraphEditor& graph, ValueId id, double wanted, ValueId other) {
  const Tensor constant = graph.constant(id);
  return constant.size() == 1 && constant.dtype() == graph.element_type(other) &&
         constant.rank() <= std::max<int64_t>(graph.rank(other), 0) && is_all(constant, wanted);
}

// The input that the node passes on; kOmitted if it does anything.
ValueId passed_on(const GraphEditor& graph, const Node& node) {
  const ValueId x = node.input(0), second = node.input(1);
  if (node.is("Mul") && is_neutral(graph, x, 1, second)) return second;
  const bool keeps_shape = graph.same_shape(x, node.output(0));
  bool passes = false;
  if (node.is("Identity")) {
    passes = true;
  } else if (is_one_of(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile"})) {
    passes = keeps_shape;
  } else if (is_one_of(node, {"Concat", "Sum", "Max", "Min", "Mean"})) {
    passes = node.inputs.size() == 1;
  } else if (is_one_of(node, {"Mul", "Div"})) {
    passes = is_neutral(graph, second, 1, x);
  } else if (node.is("Cast")) {
    const DType type = graph.element_type(x);  // Narrower floats saturate their infinities.
    passes = (kNumbers | DType::Bool).contains(type) && type == graph.element_type(node.output(0));
  } else if (node.is("Dropout")) {
    passes = node.input(2) == kOmitted || is_all(graph.constant(node.input(2)), 0);
  } else if (node.is("Slice")) {
    passes = keeps_shape && (node.input(4) == kOmitted || is_all(graph.constant(node.input(4)), 1));
  } else if (node.is("Pad")) {
    passes = keeps_shape && is_all(graph.constant(second), 0);
  } else if (node.is("Transpose")) {
    const Shape order = graph.permutation(&node);
    passes = keeps_shape && !order.empty() && std::ranges::is_sorted(order);
  }
  return passes ? x : kOmitted;
}

void remove_no_ops(GraphEditor& graph) {
  for (Node* node : graph.nodes()) {
    if (!node->domain.empty() || graph.use_count(node->output(1)) > 0) continue;
    const ValueId x = passed_on(graph, *node), y = node->output(0);
    // A model of one such node measures that kernel.
    if (x == kOmitted || (graph.is_graph_output(y) && !graph.producer(x))) continue;
    graph.replace_uses(y, x);
    graph.remove(*node);
  }
}

OL_REGISTER_PASS("no_ops", Stage::Simplify, remove_no_ops);

}  // namespace
}  // namespace onnx_light
