// Merges nodes that apply the same operator to the same values.
#include <unordered_map>

#include "graph/pass.h"
#include "graph/rewriter.h"
#include "graph/signature.h"

namespace onnx_light {
namespace {

void merge_equal_nodes(GraphEditor& graph) {
  std::unordered_map<std::string, const Node*> seen;
  for (Node* node : graph.nodes()) {
    // Each group of a quantised model needs a DequantizeLinear of its own.
    if (node->op_type == "DequantizeLinear" && graph.stage() <= Stage::Quantize) continue;
    std::string signature = signature_of(graph.rewriter().model, *node, Sameness::Results);
    if (signature.empty()) continue;
    const auto [earlier, is_first] = seen.try_emplace(std::move(signature), node);
    if (is_first) continue;
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      graph.replace_uses(node->outputs[i], earlier->second->outputs[i]);
    }
    graph.remove(*node);
  }
}

OL_REGISTER_PASS("common_subexpressions", Stage::Simplify, merge_equal_nodes);

}  // namespace
}  // namespace onnx_light
