// Removes the nodes whose results nothing reads, and the branches that are never taken.
#include <ranges>

#include "graph/pass.h"
#include "graph/rewriter.h"

namespace onnx_light {
namespace {

void remove_dead_nodes(GraphEditor& graph) {
  Rewriter& rewriter = graph.rewriter();
  for (GraphNode& node : rewriter.model.graphs[graph.index()].nodes | std::views::reverse) {
    if (rewriter.is_unused(node)) graph.remove(node);
  }
}

void inline_known_branches(GraphEditor& graph) {
  Rewriter& rewriter = graph.rewriter();
  for (Node* node : graph.nodes("If")) {
    const Tensor condition = graph.constant(node->input(0));
    if (condition.dtype() != DType::Bool || condition.size() != 1) continue;
    const Attribute* taken =
        node->find(*condition.raw() ? "then_branch" : "else_branch", Attribute::Kind::Graph);
    if (!taken) continue;
    Graph& branch = rewriter.model.graphs[taken->ints[0]];
    if (!branch.inputs.empty() || branch.result.inputs.size() < node->outputs.size()) continue;
    rewriter.hoist(branch, graph_node(*node));
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      graph.replace_uses(node->outputs[i], branch.result.inputs[i]);
    }
    graph.remove(*node);
  }
}

OL_REGISTER_PASS("dead_code", Stage::Simplify, remove_dead_nodes);
OL_REGISTER_PASS("known_branches", Stage::Simplify, inline_known_branches);

}  // namespace
}  // namespace onnx_light
