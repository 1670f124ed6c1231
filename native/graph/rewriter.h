// The use-def lists of a whole model, kept up to date while passes edit it.
#pragma once

#include "graph/editor.h"
#include "graph/pipeline.h"

namespace onnx_light {

class Rewriter {
 public:
  struct Use {
    GraphNode* node;  // A graph's `result` too.
    int input;
  };
  struct Links {
    GraphNode* producer = nullptr;
    std::vector<Use> uses;
    int uses_as_output = 0;
  };

  Rewriter(Model& model, const PipelineOptions& options);

  const Links& links(ValueId id) const;
  bool is_result(const GraphNode& node) const { return &node == &model.graphs[node.graph].result; }
  bool is_unused(const Node& node) const;

  ValueId add_value(const StaticType& type);
  // Its producer must then be removed.
  void make_constant(ValueId id, Value value);
  void set_input(GraphNode& node, int index, ValueId id);
  void set_outputs(GraphNode& node, std::vector<ValueId> outputs);
  GraphNode& add(GraphNode node);
  void remove(GraphNode& node);  // With its subgraphs.
  // Moves a subgraph's nodes to where `holder` is.
  void hoist(Graph& subgraph, const GraphNode& holder);

  // After a pass: drops removed nodes, sorts, infers the types of new nodes and offers them.
  void settle();

  Model& model;
  const PipelineOptions& options;
  Stage stage = Stage::Simplify;
  int64_t revision = 0;  // Counts edits.

 private:
  void touch(const GraphNode& node);
  void link(GraphNode& node);
  void add_use(GraphNode& node, int index);
  void drop_use(GraphNode& node, int index);
  void offer(GraphNode& node);
  void sort(int graph);
  void list_reads(const Node& node, std::vector<ValueId>& ids) const;

  std::vector<Links> links_;
  std::vector<bool> is_dirty_;  // For each graph.
  int64_t settled_at_ = -1;
};

inline GraphNode& graph_node(Node& node) { return static_cast<GraphNode&>(node); }

}  // namespace onnx_light
