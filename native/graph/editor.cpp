#include "graph/editor.h"

#include <algorithm>
#include <utility>

#include "graph/rewriter.h"

namespace onnx_light {
namespace {

void add_sources(GraphNode& node, const GraphNode& other) {
  node.sources.insert(node.sources.end(), other.sources.begin(), other.sources.end());
}

}  // namespace

Node make_node(std::string_view op_type, int opset, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs) {
  Node node;
  node.op_type = op_type;
  node.opset = opset;
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

Node make_internal_node(std::string_view op_type, std::vector<ValueId> inputs,
                        std::vector<ValueId> outputs) {
  Node node = make_node(op_type, 1, std::move(inputs), std::move(outputs));
  node.domain = kInternalDomain;
  return node;
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> op_types,
               std::string_view domain) {
  return node.domain == domain && std::ranges::find(op_types, node.op_type) != op_types.end();
}

Isa GraphEditor::isa() const { return rewriter_.options.isa; }
Stage GraphEditor::stage() const { return rewriter_.stage; }

std::vector<Node*> GraphEditor::nodes() const {
  std::vector<Node*> found;
  for (GraphNode& node : rewriter_.model.graphs[graph_].nodes) {
    if (!node.is_removed() && !node.is_hidden()) found.push_back(&node);
  }
  return found;
}

std::vector<Node*> GraphEditor::nodes(std::string_view op_type, std::string_view domain) const {
  std::vector<Node*> found;
  for (GraphNode& node : rewriter_.model.graphs[graph_].nodes) {
    if (node.is(op_type, domain) && !node.is_hidden()) found.push_back(&node);
  }
  return found;
}

const StaticType& GraphEditor::type(ValueId id) const {
  static const StaticType unknown{};
  return id == kOmitted ? unknown : rewriter_.model.values[id].type;
}

int64_t GraphEditor::rank(ValueId id) const {
  return type(id).has_shape ? type(id).shape.size() : -1;
}

int64_t GraphEditor::dim(ValueId id, int64_t axis) const {
  if (axis < 0) axis += rank(id);
  return axis >= 0 && axis < rank(id) ? type(id).shape[axis] : -1;
}

bool GraphEditor::same_shape(ValueId a, ValueId b) const {
  return type(a).has_shape && type(b).has_shape && type(a).shape == type(b).shape;
}

Tensor GraphEditor::constant(ValueId id) const {
  if (id == kOmitted || !rewriter_.model.values[id].constant.is_tensor()) return Tensor();
  return rewriter_.model.values[id].constant.tensor();
}

Shape GraphEditor::argument(const Node& node, std::string_view attribute, int input) const {
  if (node.input(input) == kOmitted) return node.get_ints(attribute);
  const Tensor list = constant(node.input(input));
  return kIntegers.contains(list.dtype()) && list.rank() <= 1 ? list.to_ints() : Shape();
}

Shape GraphEditor::permutation(const Node* node) const {
  if (!node || !node->is("Transpose")) return {};
  const int64_t count = rank(node->input(0));
  Shape order = node->get_ints("perm");
  for (int64_t axis = order.empty() ? count : 0; axis > 0;) order.push_back(--axis);
  for (int64_t axis = 0; axis < order.size(); ++axis) {
    if (!order.contains(axis)) return {};
  }
  return count < 0 || count == order.size() ? order : Shape();
}

int GraphEditor::use_count(ValueId id) const { return rewriter_.links(id).uses.size(); }

bool GraphEditor::is_graph_output(ValueId id) const {
  return rewriter_.links(id).uses_as_output > 0;
}

Node* GraphEditor::producer(ValueId id) const {
  GraphNode* node = rewriter_.links(id).producer;
  return node && node->graph == graph_ && !node->is_hidden() ? node : nullptr;
}

std::vector<Node*> GraphEditor::consumers(ValueId id) const {
  std::vector<Node*> found;
  for (const auto& [node, input] : rewriter_.links(id).uses) {
    if (node->graph == graph_ && !node->is_hidden() && !rewriter_.is_result(*node)) {
      found.push_back(node);
    }
  }
  return found;
}

Node* GraphEditor::sole_consumer(ValueId id) const {
  if (use_count(id) != 1) return nullptr;
  const std::vector<Node*> found = consumers(id);
  return found.empty() ? nullptr : found[0];
}

ValueId GraphEditor::add_value(const StaticType& type) { return rewriter_.add_value(type); }

ValueId GraphEditor::add_constant(Tensor tensor) {
  const ValueId id = add_value();
  rewriter_.make_constant(id, std::move(tensor));
  return id;
}

void GraphEditor::set_input(Node& node, int index, ValueId id) {
  rewriter_.set_input(graph_node(node), index, id);
}

void GraphEditor::replace_uses(ValueId old_id, ValueId new_id) {
  while (old_id != new_id && use_count(old_id) > 0) {
    const Rewriter::Use use = rewriter_.links(old_id).uses.back();
    rewriter_.set_input(*use.node, use.input, new_id);
  }
}

void GraphEditor::remove(Node& node) { rewriter_.remove(graph_node(node)); }

Node& GraphEditor::add(Node node, const Node& origin) {
  const auto& beside = static_cast<const GraphNode&>(origin);
  GraphNode added;
  static_cast<Node&>(added) = std::move(node);
  if (added.label.empty()) added.label = origin.label;
  added.sources = beside.sources;
  added.is_nonstandard = beside.is_nonstandard;
  added.graph = graph_, added.order = beside.order;
  return rewriter_.add(std::move(added));
}

Node& GraphEditor::replace(const std::vector<Node*>& old, Node fused) {
  const Node* last = nullptr;
  for (const Node* node : old) last = node ? node : last;
  if (fused.outputs.empty()) fused.outputs = last->outputs;
  GraphNode& added = graph_node(add(std::move(fused), *last));
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) {
      return use_count(id) > 0 && rewriter_.links(id).producer == &node;
    });
  };
  for (bool removed = true; std::exchange(removed, false);) {
    for (Node* node : old) {
      if (!node || node->op_type.empty() || is_needed(*node)) continue;
      add_sources(added, graph_node(*node));
      remove(*node);
      removed = true;
    }
  }
  return added;
}

void GraphEditor::absorb(Node& node, Node& next) {
  GraphNode& kept = graph_node(node);
  add_sources(kept, graph_node(next));
  kept.order = graph_node(next).order;
  rewriter_.set_outputs(kept, next.outputs);
  remove(next);
}

void GraphEditor::keep_from_plugins(Node& node) { graph_node(node).is_nonstandard = true; }

}  // namespace onnx_light
