// A model between loading and planning, and the passes that rewrite it.
#pragma once

#include "core/context.h"
#include "core/registry.h"

namespace onnx_light {

struct ValueInfo {
  std::string name;
  StaticType type;
  bool is_constant = false;
  Value constant;
};

struct Graph {
  std::vector<ValueId> inputs, outputs;
  std::vector<Node> nodes;  // In an order in which they can run.
};

struct Model {
  std::vector<ValueInfo> values;
  std::vector<Graph> graphs;  // Subgraphs come before the graph that holds them; the main is last.

  // For each value, how many node inputs and graph outputs name it.
  std::vector<int> count_uses() const;
};

// One graph of a model whose constants are folded. Pointers to nodes stay valid throughout a pass.
// Change a node's operator and attributes directly, and its inputs only through set_input.
class GraphEditor {
 public:
  GraphEditor(Model& model, Graph& graph, Isa isa);
  ~GraphEditor();

  // A removed node stays here, with an empty op_type, until the pass ends.
  std::vector<Node>& nodes() { return graph_.nodes; }
  Isa isa() const { return isa_; }

  StaticType type(ValueId id) const;
  Tensor constant(ValueId id) const;  // Not defined() unless it is a constant tensor.
  int use_count(ValueId id) const;    // Graph outputs and subgraphs count too.
  Node* producer(ValueId id);         // Null unless a node of this graph makes it.
  Node* sole_consumer(ValueId id);    // Null unless its only use is by a node of this graph.

  ValueId add_constant(Tensor tensor);
  ValueId add_value(const StaticType& type);
  // Extends the inputs if need be. A constant that loses its last use is freed.
  void set_input(Node& node, int index, ValueId id);
  void replace_uses(ValueId old_id, ValueId new_id);
  // To fuse `second` into `first`: first.outputs = second.outputs, then remove(second). All that
  // `first` reads must be made before it; otherwise fuse into `second`.
  void remove(Node& node);
  // Takes effect when the pass ends. `position` may be a removed node.
  void insert_before(const Node& position, Node node);

 private:
  void add_use(ValueId id, int change);

  Model& model_;
  Graph& graph_;
  Isa isa_;
  std::vector<int> uses_;
  std::vector<std::vector<Node>> insertions_;
};

// The domain of operators that only passes create.
inline constexpr const char* kInternalDomain = "onnx_light";

using Pass = void (*)(GraphEditor& graph);
bool register_pass(int order, Pass pass);
void run_passes(Model& model, Isa isa);

// Passes run once on every graph, in ascending order.
#define OL_REGISTER_PASS(order, pass)                                           \
  [[maybe_unused]] static const bool OL_UNIQUE_NAME(registered_, __COUNTER__) = \
      ::onnx_light::register_pass(order, pass)

}  // namespace onnx_light
