// Recognises a Softmax or a LogSoftmax that a model spells out:
//
//   shifted = x - ReduceMax(x),  e = Exp(shifted),  sum = ReduceSum(e)
//   y = e / sum,  or  y = shifted - Log(sum)
//
// One kernel reads memory once, and keeps the small terms that Log(sum) has already rounded away.
#include "core/graph.h"
#include "core/kernel.h"

namespace onnx_light {
namespace {

constexpr int kPassOrder = 10;
constexpr int kOneAxisOpset = 13;

bool is(const Node& node, std::string_view op_type, size_t inputs) {
  return node.op_type == op_type && node.domain.empty() && node.outputs.size() == 1 &&
         node.inputs.size() >= inputs;
}

// The node that makes `id`, if it is an `op_type` and `id` has no more uses than the pattern's.
Node* made_by(GraphEditor& graph, ValueId id, std::string_view op_type, int uses,
              size_t inputs = 1) {
  Node* node = graph.use_count(id) == uses ? graph.producer(id) : nullptr;
  return node && is(*node, op_type, inputs) ? node : nullptr;
}

// Empty unless the reduction keeps its dimensions and has one constant axis.
Shape only_axis(const GraphEditor& graph, const Node& reduction) {
  const Tensor input = reduction.inputs.size() > 1 ? graph.constant(reduction.inputs[1]) : Tensor();
  Shape axes = input.defined() ? input.to_ints() : reduction.get_ints("axes");
  if (axes.size() != 1 || !reduction.get_int("keepdims", 1)) return {};
  const StaticType type = graph.type(reduction.inputs[0]);
  if (type.has_shape && axes[0] >= 0 && axes[0] < type.shape.size()) axes[0] -= type.shape.size();
  return axes;
}

void fuse_into(GraphEditor& graph, Node& last, bool is_log) {
  Node* log = is_log ? made_by(graph, last.inputs[1], "Log", 1) : nullptr;
  if (is_log && !log) return;
  Node* sum = made_by(graph, is_log ? log->inputs[0] : last.inputs[1], "ReduceSum", 1);
  Node* exp = sum ? made_by(graph, sum->inputs[0], "Exp", is_log ? 1 : 2) : nullptr;
  Node* shift = exp ? made_by(graph, exp->inputs[0], "Sub", is_log ? 2 : 1, 2) : nullptr;
  Node* peak = shift ? made_by(graph, shift->inputs[1], "ReduceMax", 1) : nullptr;
  if (!peak || peak->inputs[0] != shift->inputs[0]) return;
  const Shape axis = only_axis(graph, *peak);
  if (last.inputs[0] != (is_log ? shift : exp)->outputs[0]) return;
  if (axis.empty() || !(axis == only_axis(graph, *sum))) return;

  Node fused;
  fused.op_type = is_log ? "LogSoftmax" : "Softmax";
  fused.label = last.label;
  fused.opset = std::max(last.opset, kOneAxisOpset);
  fused.inputs = {shift->inputs[0]};
  fused.outputs = last.outputs;
  fused.set_int("axis", axis[0]);
  graph.insert_before(last, std::move(fused));
  for (Node* node : {&last, log, sum, exp, shift, peak}) {
    if (node) graph.remove(*node);
  }
}

void fuse_softmax(GraphEditor& graph) {
  for (Node& node : graph.nodes()) {
    if (is(node, "Div", 2) || is(node, "Sub", 2)) fuse_into(graph, node, node.op_type == "Sub");
  }
}

OL_REGISTER_PASS(kPassOrder, fuse_softmax);

}  // namespace
}  // namespace onnx_light
