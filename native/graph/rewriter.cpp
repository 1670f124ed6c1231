#include "graph/rewriter.h"

#include <utility>

#include "graph/inference.h"

namespace onnx_light {

Rewriter::Rewriter(Model& model, const PipelineOptions& options)
    : model(model),
      options(options),
      links_(model.values.size()),
      is_dirty_(model.graphs.size(), true) {
  for (size_t index = 0; index < model.graphs.size(); ++index) {
    Graph& graph = model.graphs[index];
    int order = 0;
    for (GraphNode& node : graph.nodes) {
      node.graph = index, node.order = order++;
      link(node);
    }
    graph.result.graph = index;
    link(graph.result);
  }
  for (size_t id = 0; id < links_.size(); ++id) {
    if (links_[id].uses.empty()) model.values[id].constant.reset();
  }
  settle();
}

const Rewriter::Links& Rewriter::links(ValueId id) const {
  static const Links none;
  return id == kOmitted ? none : links_[id];
}

bool Rewriter::is_unused(const Node& node) const {
  for (ValueId id : node.outputs) {
    if (!links(id).uses.empty()) return false;
  }
  return true;
}

void Rewriter::touch(const GraphNode& node) {
  ++revision;
  is_dirty_[node.graph] = true;
}

void Rewriter::link(GraphNode& node) {
  node.use_positions.resize(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) add_use(node, i);
  for (ValueId id : node.outputs) {
    if (id != kOmitted) links_[id].producer = &node;
  }
}

void Rewriter::add_use(GraphNode& node, int index) {
  if (node.inputs[index] == kOmitted) return;
  Links& links = links_[node.inputs[index]];
  node.use_positions[index] = links.uses.size();
  links.uses.push_back({&node, index});
  links.uses_as_output += is_result(node);
}

void Rewriter::drop_use(GraphNode& node, int index) {
  const ValueId id = std::exchange(node.inputs[index], kOmitted);
  if (id == kOmitted) return;
  Links& links = links_[id];
  const int position = node.use_positions[index];
  const Use moved = links.uses[position] = links.uses.back();
  moved.node->use_positions[moved.input] = position;
  links.uses.pop_back();
  links.uses_as_output -= is_result(node);
  if (links.uses.empty() && model.values[id].is_weight()) model.values[id].constant.reset();
}

ValueId Rewriter::add_value(const StaticType& type) {
  ValueInfo& info = model.values.emplace_back();
  refine(model.symbols, info.type, type);
  links_.emplace_back();
  return model.values.size() - 1;
}

void Rewriter::make_constant(ValueId id, Value value) {
  ValueInfo& info = model.values[id];
  info.type = {value.element_type(), value.is_tensor(),
               value.is_tensor() ? value.tensor().shape() : Shape()};
  info.is_constant = true;
  info.has_entries = false;
  info.constant = std::move(value);
}

void Rewriter::set_input(GraphNode& node, int index, ValueId id) {
  if (node.input(index) == id) return;
  if (index >= std::ssize(node.inputs)) node.inputs.resize(index + 1, kOmitted);
  node.use_positions.resize(node.inputs.size());
  drop_use(node, index);
  node.inputs[index] = id;
  add_use(node, index);
  touch(node);
}

void Rewriter::set_outputs(GraphNode& node, std::vector<ValueId> outputs) {
  for (ValueId id : node.outputs) {
    if (links(id).producer == &node) links_[id].producer = nullptr;
  }
  node.outputs = std::move(outputs);
  for (ValueId id : node.outputs) {
    if (id != kOmitted) links_[id].producer = &node;
  }
  touch(node);
}

GraphNode& Rewriter::add(GraphNode node) {
  std::list<GraphNode>& nodes = model.graphs[node.graph].nodes;
  GraphNode& added = nodes.emplace_back(std::move(node));
  link(added);
  touch(added);
  return added;
}

void Rewriter::remove(GraphNode& node) {
  for_each_subgraph(node, [&](int64_t index) {
    Graph& graph = model.graphs[index];
    for (GraphNode& inner : graph.nodes) remove(inner);
    remove(graph.result);
    graph.inputs.clear();
  });
  for (size_t i = 0; i < node.inputs.size(); ++i) drop_use(node, i);
  set_outputs(node, {});
  static_cast<Node&>(node) = Node();
}

void Rewriter::hoist(Graph& subgraph, const GraphNode& holder) {
  for (GraphNode& node : subgraph.nodes) node.graph = holder.graph, node.order = holder.order;
  std::list<GraphNode>& nodes = model.graphs[holder.graph].nodes;
  nodes.splice(nodes.end(), subgraph.nodes);
  touch(holder);
}

void Rewriter::offer(GraphNode& node) {
  if (node.is_nonstandard) return;
  for (const auto& implementation : options.implementations) {
    const KernelDef& kernel = implementation->definition();
    if (node.is_hidden() || !node.is(kernel.id.op_type, kernel.id.domain) ||
        node.opset < kernel.first_opset || node.opset > kernel.last_opset) {
      continue;
    }
    std::vector<StaticType> inputs;
    for (ValueId id : node.inputs) inputs.push_back(without_symbols(model, id));
    const ValueId key = kernel.key_input < 0 ? node.output(0) : node.input(kernel.key_input);
    const DType type = without_symbols(model, key).element_type;
    if (type != DType::Undefined && !kernel.accepted.contains(type)) continue;
    if (implementation->claims(node, inputs)) node.claimed_by = implementation.get();
  }
}

void Rewriter::settle() {
  if (std::exchange(settled_at_, revision) == revision) return;
  for (int index = model.graphs.size(); index-- > 0;) {
    if (!is_dirty_[index]) continue;
    is_dirty_[index] = false;
    sort(index);
    for (GraphNode& node : model.graphs[index].nodes) {
      if (!std::exchange(node.is_new, false)) continue;
      infer(model, node);
      offer(node);
    }
  }
}

void Rewriter::list_reads(const Node& node, std::vector<ValueId>& ids) const {
  ids.insert(ids.end(), node.inputs.begin(), node.inputs.end());
  for_each_subgraph(node, [&](int64_t index) {
    for (const GraphNode& inner : model.graphs[index].nodes) list_reads(inner, ids);
    list_reads(model.graphs[index].result, ids);
  });
}

// Keeps the order, but for moving each node's producers ahead of it.
void Rewriter::sort(int graph) {
  constexpr int kUnseen = -1, kWaiting = -2;
  std::list<GraphNode>& nodes = model.graphs[graph].nodes;
  const auto by_order = [](const GraphNode& a, const GraphNode& b) { return a.order < b.order; };
  nodes.remove_if([](const GraphNode& node) { return node.is_removed(); });
  nodes.sort(by_order);
  for (GraphNode& node : nodes) node.order = kUnseen;

  int next = 0;
  std::vector<GraphNode*> stack;
  std::vector<ValueId> reads;
  for (GraphNode& first : nodes) {
    for (stack.push_back(&first); !stack.empty();) {
      GraphNode& node = *stack.back();
      if (node.order != kUnseen) {
        if (node.order == kWaiting) node.order = next++;
        stack.pop_back();
        continue;
      }
      node.order = kWaiting;
      reads.clear();
      list_reads(node, reads);
      for (ValueId id : reads) {
        GraphNode* producer = links(id).producer;
        if (!producer || producer->graph != graph || producer->order >= 0) continue;
        OL_CHECK(producer->order == kUnseen, node.label, ": a pass made it read its own result");
        stack.push_back(producer);
      }
    }
  }
  nodes.sort(by_order);
}

}  // namespace onnx_light
