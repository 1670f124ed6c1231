#include "core/graph.h"

#include <utility>

namespace onnx_light {
namespace {

std::vector<std::pair<int, Pass>>& passes() {
  static std::vector<std::pair<int, Pass>> ordered;
  return ordered;
}

Node* find_node(Graph& graph, std::vector<ValueId> Node::* edges, ValueId id) {
  if (id == kOmitted) return nullptr;
  for (Node& node : graph.nodes) {
    for (ValueId edge : node.*edges) {
      if (edge == id) return &node;
    }
  }
  return nullptr;
}

template <class AnyModel, class Visit>
void for_each_use(AnyModel& model, Visit visit) {
  for (auto& graph : model.graphs) {
    for (auto& id : graph.outputs) visit(id);
    for (auto& node : graph.nodes) {
      for (auto& id : node.inputs) {
        if (id != kOmitted) visit(id);
      }
    }
  }
}

}  // namespace

std::vector<int> Model::count_uses() const {
  std::vector<int> uses(values.size());
  for_each_use(*this, [&](ValueId id) { ++uses[id]; });
  return uses;
}

GraphEditor::GraphEditor(Model& model, Graph& graph, Isa isa)
    : model_(model),
      graph_(graph),
      isa_(isa),
      uses_(model.count_uses()),
      insertions_(graph.nodes.size()) {}

GraphEditor::~GraphEditor() {
  std::vector<Node> kept;
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    for (Node& node : insertions_[i]) kept.push_back(std::move(node));
    if (!graph_.nodes[i].op_type.empty()) kept.push_back(std::move(graph_.nodes[i]));
  }
  graph_.nodes = std::move(kept);
}

StaticType GraphEditor::type(ValueId id) const {
  return id == kOmitted ? StaticType() : model_.values[id].type;
}

Tensor GraphEditor::constant(ValueId id) const {
  if (id == kOmitted || !model_.values[id].constant.is_tensor()) return Tensor();
  return model_.values[id].constant.tensor();
}

int GraphEditor::use_count(ValueId id) const { return id == kOmitted ? 0 : uses_[id]; }

Node* GraphEditor::producer(ValueId id) { return find_node(graph_, &Node::outputs, id); }

Node* GraphEditor::sole_consumer(ValueId id) {
  return use_count(id) == 1 ? find_node(graph_, &Node::inputs, id) : nullptr;
}

ValueId GraphEditor::add_value(const StaticType& type) {
  model_.values.emplace_back().type = type;
  uses_.push_back(0);
  return model_.values.size() - 1;
}

ValueId GraphEditor::add_constant(Tensor tensor) {
  const ValueId id = add_value({tensor.dtype(), true, tensor.shape()});
  model_.values[id].is_constant = true;
  model_.values[id].constant = std::move(tensor);
  return id;
}

void GraphEditor::add_use(ValueId id, int change) {
  if (id != kOmitted && (uses_[id] += change) == 0) model_.values[id].constant.reset();
}

void GraphEditor::set_input(Node& node, int index, ValueId id) {
  if (index >= std::ssize(node.inputs)) node.inputs.resize(index + 1, kOmitted);
  add_use(id, 1);
  add_use(std::exchange(node.inputs[index], id), -1);
}

void GraphEditor::replace_uses(ValueId old_id, ValueId new_id) {
  const auto replace = [&](ValueId& id) {
    if (id != old_id) return;
    add_use(id = new_id, 1);
    add_use(old_id, -1);
  };
  for_each_use(model_, replace);
  for (std::vector<Node>& inserted : insertions_) {
    for (Node& node : inserted) {
      for (ValueId& id : node.inputs) replace(id);
    }
  }
}

void GraphEditor::remove(Node& node) {
  for (ValueId id : node.inputs) add_use(id, -1);
  node = Node();
}

void GraphEditor::insert_before(const Node& position, Node node) {
  for (ValueId id : node.inputs) add_use(id, 1);
  insertions_[&position - graph_.nodes.data()].push_back(std::move(node));
}

bool register_pass(int order, Pass pass) {
  auto position = passes().begin();
  while (position != passes().end() && position->first <= order) ++position;
  passes().insert(position, {order, pass});
  return true;
}

void run_passes(Model& model, Isa isa) {
  for (const auto& [order, pass] : passes()) {
    for (Graph& graph : model.graphs) {
      GraphEditor editor(model, graph, isa);
      pass(editor);
    }
  }
}

}  // namespace onnx_light
