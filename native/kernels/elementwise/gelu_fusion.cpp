// Recognises Gelu as exporters spell it out, which takes five passes over memory.
#include "graph/pass.h"

namespace onnx_light {
namespace {

void fuse_gelu(GraphEditor& graph) {
  static const Pattern exact("Mul(x, 0.5, Add(1, Erf([Div(x, 1.41421356) | Mul(x, 0.70710678)])))");
  for (Node* node : graph.nodes("Mul")) {
    const Match match = exact.match(graph, *node);
    // In double, the model's constants could differ from the kernel's.
    if (!match || !(kHalves | DType::Float).contains(graph.element_type(match["x"]))) continue;
    graph.replace(match.nodes, make_node("Gelu", 20, {match["x"]}));
  }
}

OL_REGISTER_PASS("gelu", Stage::Recognize, fuse_gelu);

}  // namespace
}  // namespace onnx_light
