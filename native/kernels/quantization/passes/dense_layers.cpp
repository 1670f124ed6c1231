// Folds into a quantised product its scale, and then its bias, activation and residual sum.
#include "kernels/elementwise/activation_fusion.h"
#include "kernels/quantization/dense_tail.h"
#include "kernels/quantization/passes/codes_in_graph.h"

namespace onnx_light {
namespace {

Node* next(const GraphEditor& graph, const Node& node, std::string_view op_type) {
  Node* reader = graph.sole_consumer(node.output(0));
  return reader && reader->is(op_type) ? reader : nullptr;
}

bool is_float_of_shape(const GraphEditor& graph, ValueId id, const Shape& shape) {
  return graph.element_type(id) == DType::Float && graph.type(id).has_shape &&
         graph.type(id).shape == shape;
}

// Mul(Cast(MatMulInteger), scale), where the scale is mostly Mul(A's, B's).
void fold_scale(GraphEditor& graph, Node& product) {
  Node* cast = next(graph, product, "Cast");
  Node* scaled = cast ? next(graph, *cast, "Mul") : nullptr;
  const int64_t n = graph.dim(product.input(1), -1);
  if (!scaled || graph.element_type(cast->output(0)) != DType::Float ||
      graph.rank(product.input(1)) < 2) {
    return;
  }
  const auto is_by_column = [&](ValueId id) {
    return is_float_of_shape(graph, id, {}) || is_float_of_shape(graph, id, {1}) ||
           (n > 0 && is_float_of_shape(graph, id, {n}));
  };
  ValueId a_scale = kOmitted, b_scale = other_input(*scaled, cast->output(0));
  if (!is_by_column(b_scale)) return;
  Node* both = graph.producer(b_scale);
  for (int i = 0; i < 2 && both && both->is("Mul") && a_scale == kOmitted; ++i) {
    if (is_float_of_shape(graph, both->input(i), {}) && is_by_column(both->input(1 - i))) {
      a_scale = both->input(i), b_scale = both->input(1 - i);
    }
  }
  if (a_scale == kOmitted) {
    a_scale = graph.add_constant(Tensor::scalar(DType::Float, 1)), both = nullptr;
  }
  graph.replace(
      {both, &product, cast, scaled},
      make_contrib_node("MatMulIntegerToFloat", {product.input(0), product.input(1), a_scale,
                                                 b_scale, product.input(2), product.input(3)}));
}

// Apart, products of one input share its codes, and can have an epilogue.
void split_off_quantization(GraphEditor& graph, Node& node) {
  if (graph.is_graph_output(node.output(0))) return;
  const std::vector<ValueId> parts{graph.add_value(), graph.add_value(), graph.add_value()};
  graph.add(make_node("DynamicQuantizeLinear", 11, {node.input(0)}, parts), node);
  graph.replace({&node}, make_contrib_node("MatMulIntegerToFloat",
                                           {parts[0], node.input(1), parts[1], node.input(2),
                                            parts[2], node.input(3), node.input(4)}));
}

void fuse_dynamic_quantization(GraphEditor& graph) {
  for (Node* node : graph.nodes("MatMulInteger")) fold_scale(graph, *node);
  for (Node* node : graph.nodes("DynamicQuantizeMatMul", kContrib)) {
    split_off_quantization(graph, *node);
  }
}

void fuse_tail(GraphEditor& graph, Node& node, int bias_input) {
  const int64_t n = graph.dim(node.output(0), -1);
  if (graph.element_type(node.output(0)) != DType::Float) return;
  const auto take_bias = [&](ValueId id) {
    const bool fits = node.input(bias_input) == kOmitted && n > 0 && graph.constant(id).defined() &&
                      is_float_of_shape(graph, id, {n});
    if (fits) graph.set_input(node, bias_input, id);
    return fits;
  };
  if (Node* add = next(graph, node, "Add"); add && take_bias(other_input(*add, node.output(0)))) {
    graph.absorb(node, *add);
  }
  Node* reader = graph.sole_consumer(node.output(0));
  if (!reader) return;
  if (const ActivationCall call = activation_of(*reader)) {
    if (reader->input(0) != node.output(0)) return;
    if (reader->input(1) != kOmitted && !take_bias(reader->input(1))) return;
    call.write_to(node);
  } else if (reader->is("Add") && reader->opset >= 7) {
    graph.set_input(node, bias_input + 1, other_input(*reader, node.output(0)));
  } else {
    return;
  }
  node.domain = kInternalDomain;
  graph.absorb(node, *reader);
}

void fuse_tails(GraphEditor& graph) {
  for (Node* node : graph.nodes("MatMulNBits", kContrib)) fuse_tail(graph, *node, kNBitsBias);
  for (Node* node : graph.nodes("MatMulIntegerToFloat", kContrib)) {
    // If B is a vector, the result's last axis is A's rows, along which no bias runs.
    if (graph.rank(node->input(1)) >= 2) fuse_tail(graph, *node, kIntegerToFloatBias);
  }
}

OL_REGISTER_PASS("dynamic_quantization", Stage::Quantize, fuse_dynamic_quantization);
OL_REGISTER_PASS("quantized_epilogue", Stage::Fuse, fuse_tails);

}  // namespace
}  // namespace onnx_light
