// A model between loading and planning.
#pragma once

#include <deque>
#include <list>

#include "core/context.h"
#include "core/registry.h"
#include "graph/symbols.h"

namespace onnx_light {

class Implementation;

// A constant above this size is a weight: it is freed as soon as possible, and packed only once.
inline constexpr int64_t kLargestSmallConstant = 16 << 10;

struct ValueInfo {
  std::string name;
  StaticType type;  // Its unknown sizes are symbols.
  bool is_constant = false;
  Value constant;  // None once it is freed.
  // The entries of a short INT64 list that is computed from shapes: numbers, symbols or kOpaque.
  bool has_entries = false;
  Shape entries;

  bool is_weight() const {
    return constant.is_tensor() && constant.tensor().bytes() > kLargestSmallConstant;
  }
};

struct GraphNode : Node {
  std::vector<int> sources;  // The model's nodes that it stands for, as lowering numbered them.
  const Implementation* claimed_by = nullptr;
  const Step* prepared = nullptr;  // A step with its packed weights, which this node must reuse.
  bool resists_folding = false;
  bool is_nonstandard = false;  // No plug-in is offered it.

  // GraphEditor's.
  int graph = 0;
  int order = 0;
  bool is_new = true;
  std::vector<int> use_positions;

  bool is_removed() const { return op_type.empty(); }
  bool is_hidden() const { return claimed_by || prepared; }
};

struct Graph {
  std::vector<ValueId> inputs;
  std::list<GraphNode> nodes;  // In an order in which they can run.
  GraphNode result;            // No operator: it reads the graph's outputs.
  std::vector<StaticType> declared_outputs;
};

struct Model {
  std::deque<ValueInfo> values;
  std::vector<Graph> graphs;  // Subgraphs come before the graph that holds them; the main is last.
  Symbols symbols;
};

template <class Visit>
void for_each_subgraph(const Node& node, Visit visit) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind == Attribute::Kind::Graph) visit(attribute.ints[0]);
  }
}

inline bool has_subgraphs(const Node& node) {
  bool found = false;
  for_each_subgraph(node, [&](int64_t) { found = true; });
  return found;
}

}  // namespace onnx_light
