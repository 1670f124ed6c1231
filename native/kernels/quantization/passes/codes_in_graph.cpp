#include "kernels/quantization/passes/codes_in_graph.h"

#include <algorithm>
#include <cmath>

namespace onnx_light {

bool is_quantize(const Node* node) {
  return node && (node->is("QuantizeLinear") || node->is("QuantizeLinear", kContrib));
}

bool is_dequantize(const Node* node) {
  return node && (node->is("DequantizeLinear") || node->is("DequantizeLinear", kContrib));
}

Node make_contrib_node(std::string_view op_type, std::vector<ValueId> inputs) {
  Node node = make_node(op_type, 1, std::move(inputs));
  node.domain = kContrib;
  return node;
}

std::optional<Codes> Codes::behind(const GraphEditor& graph, ValueId real) {
  Node* node = graph.producer(real);
  return is_dequantize(node) ? of(graph, node) : std::nullopt;
}

std::optional<Codes> Codes::of(const GraphEditor& graph, Node* node) {
  const bool quantizes = is_quantize(node);
  if (!quantizes && !is_dequantize(node)) return {};
  const ValueId value = quantizes ? node->output(0) : node->input(0);
  const ValueId real = quantizes ? node->input(0) : node->output(0);
  const Tensor scales = graph.constant(node->input(1));
  const DType type = graph.element_type(value);
  if (scales.dtype() != DType::Float || scales.rank() > 1 || scales.size() == 0 ||
      !kQuantizedBytes.contains(type) || graph.element_type(real) != DType::Float ||
      node->get_int("block_size", 0) || node->get_int("precision", 0) > 1) {
    return {};
  }
  const Tensor zeros = node->input(2) == kOmitted ? Tensor::zeros(type, scales.shape())
                                                  : graph.constant(node->input(2));
  const float* first = scales.raw<float>();
  if (zeros.dtype() != type || zeros.size() != scales.size() || zeros.rank() > 1 ||
      !std::all_of(first, first + scales.size(),
                   [](float s) { return s > 0 && std::isfinite(s); })) {
    return {};
  }
  const Shape shape = scales.size() == 1 ? Shape{} : scales.shape();
  return Codes{node, value, scales.reshaped(shape), zeros.reshaped(shape)};
}

bool Codes::varies_only_along(const GraphEditor& graph, int64_t axis) const {
  const int64_t given = node->get_int("axis", 1);
  return is_per_tensor() || (graph.dim(value, axis) == scales.size() &&
                             (given < 0 ? given + graph.rank(value) : given) == axis);
}

bool Codes::has_steps_of(const Codes& other) const {
  return is_per_tensor() && other.is_per_tensor() && scale() == other.scale() &&
         zeros.dtype() == other.zeros.dtype() && *zeros.raw() == *other.zeros.raw();
}

void Codes::append_steps(GraphEditor& graph, std::vector<ValueId>& inputs) const {
  inputs.push_back(graph.add_constant(scales));
  inputs.push_back(graph.add_constant(zeros));
}

void Codes::append_all(GraphEditor& graph, std::vector<ValueId>& inputs) const {
  inputs.push_back(value);
  append_steps(graph, inputs);
}

}  // namespace onnx_light
