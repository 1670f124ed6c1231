// Recognises activations as exporters spell them out, with a pass over memory for each step.
#include "kernels/elementwise/activation_fusion.h"

#include "graph/pass.h"
#include "kernels/elementwise/scaling.h"

namespace onnx_light {
namespace {

// `make` gives the node that replaces a match, or none.
void fuse(GraphEditor& graph, const Pattern& pattern,
          FunctionRef<std::optional<Node>(const Match&)> make) {
  for (Node* node : graph.nodes()) {
    if ((!node->is("Mul") && !node->is("Div")) ||
        !kFusedFloats.contains(graph.element_type(node->output(0))))
      continue;
    std::optional<Node> fused;
    const Match match =
        pattern.match(graph, *node, [&](const Match& m) { return (fused = make(m)).has_value(); });
    if (match) graph.replace(match.nodes, std::move(*fused));
  }
}

void fuse_gelu(GraphEditor& graph) {
  static const Pattern exact(
      "[Mul(x, 0.5, Add(1, Erf([Div(x, 1.41421356) | Mul(x, 0.70710678)]))) |"
      " Mul(x, Add(0.5, Mul(0.5, Erf([Div(x, 1.41421356) | Mul(x, 0.70710678)]))))]");
  static const Pattern approximate(
      "Mul(x, 0.5, Add(1, Tanh(["
      "  Mul(0.79788456, Add(x, [Mul(0.044715, Pow(x, 3)) | Mul(0.044715, x, x, x)])) |"
      "  Mul(0.79788456, x, Add(1, [Mul(0.044715, Pow(x, 2)) | Mul(0.044715, x, x)]))])))");
  fuse(graph, exact, [](const Match& m) { return make_node("Gelu", 20, {m["x"]}); });
  fuse(graph, approximate, [](const Match& m) {
    Node node = make_node("Gelu", 20, {m["x"]});
    node.set_string("approximate", "tanh");
    return node;
  });
}

Node with_alpha(Node node, float alpha) {
  node.set_float("alpha", alpha);
  return node;
}

void fuse_swish(GraphEditor& graph) {
  static const Pattern swish("Mul(x, Sigmoid(Mul?(x, #alpha)))");
  static const Pattern gated("Mul(s:[Swish(x) | com.microsoft.QuickGelu(x)], value)");
  fuse(graph, swish, [&](const Match& m) -> std::optional<Node> {
    const auto alpha = m["alpha"] == kOmitted ? 1 : scalar_constant(graph, m["alpha"], m["x"]);
    if (!alpha) return {};
    return with_alpha(make_node("Swish", 24, {m["x"]}), *alpha);
  });
  fuse(graph, gated, [&](const Match& m) -> std::optional<Node> {
    if (m["value"] == m["s"]) return {};
    const Node& gate = *m.node("s");
    return with_alpha(make_internal_node("SwiGLU", {m["x"], m["value"]}),
                      gate.get_float("alpha", gate.is("Swish") ? 1 : 1.702f));
  });
}

void fuse_hard_swish(GraphEditor& graph) {
  static const Pattern spelt(
      "[Div(Mul(x, Clip(Add(x, 3), 0, 6)), 6) | Mul(x, Div(Clip(Add(x, 3), 0, 6), 6)) |"
      " Mul(x, 0.16666667, Clip(Add(x, 3), 0, 6)) | Mul(x, gate:HardSigmoid(x))]");
  fuse(graph, spelt, [](const Match& m) -> std::optional<Node> {
    const Node* gate = m.node("gate");
    if (gate && (gate->get_float("alpha", 0) != 1 / 6.f || gate->get_float("beta", 0.5f) != 0.5f))
      return {};
    return make_node("HardSwish", 14, {m["x"]});
  });
}

OL_REGISTER_PASS("gelu", Stage::Recognize, fuse_gelu);
OL_REGISTER_PASS("hard_swish", Stage::Recognize, fuse_hard_swish);
OL_REGISTER_PASS("swish", Stage::Recognize, fuse_swish);

}  // namespace

ActivationCall activation_of(const Node& node) {
  const std::string& op = node.op_type;
  if (node.domain == "com.microsoft") {
    if (op == "QuickGelu") return {"Swish", {node.get_float("alpha", 1.702f)}};
    return {op == "Gelu" || op == "BiasGelu" ? "Gelu" : op == "FastGelu" ? "FastGelu" : ""};
  }
  if (!node.domain.empty()) return {};
  if (op == "Gelu") return {node.get_choice("approximate", {"none", "tanh"}) ? "FastGelu" : "Gelu"};
  if (op == "Swish") return {"Swish", {node.get_float("alpha", 1)}};
  if (op == "LeakyRelu") return {"LeakyRelu", {node.get_float("alpha", 0.01f)}};
  if (op == "Elu") return {"Elu", {node.get_float("alpha", 1)}};
  if (op == "HardSigmoid") {
    return {"HardSigmoid", {node.get_float("alpha", 0.2f), node.get_float("beta", 0.5f)}};
  }
  for (std::string_view name : {"Relu", "Sigmoid", "Tanh", "HardSwish"}) {
    if (op == name) return {name};
  }
  return {};
}

void ActivationCall::write_to(Node& node) const {
  node.set_string("activation", name);
  if (parameters.size() > 0) node.set_float("activation_alpha", parameters[0]);
  if (parameters.size() > 1) node.set_float("activation_beta", parameters[1]);
}

}  // namespace onnx_light
