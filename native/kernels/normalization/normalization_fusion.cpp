// Recognises layer and RMS normalisation where a model spells them out.
#include <algorithm>

#include "graph/pass.h"
#include "kernels/elementwise/scaling.h"

namespace onnx_light {
namespace {

// The first axis, counted from the end, of a mean over the last axes; 0 for any other.
int64_t first_axis(const GraphEditor& graph, const Node& mean) {
  Shape axes = graph.argument(mean, "axes", 1);
  if (!mean.get_int("keepdims", 1)) return 0;
  const int64_t rank = graph.rank(mean.input(0));
  for (int64_t& axis : axes) axis -= axis >= 0 && axis < rank ? rank : 0;
  for (int64_t axis = -axes.size(); axis < 0; ++axis) {
    if (!axes.contains(axis)) return 0;
  }
  return -axes.size();
}

// A constant that every row of `x` shares, without its leading axes; not defined for any other.
Tensor row_weights(const GraphEditor& graph, ValueId id, ValueId x, int64_t axis) {
  const Tensor weights = graph.constant(id);
  if (!weights.defined() || weights.dtype() != graph.element_type(x) ||
      weights.rank() > graph.rank(x))
    return {};
  const Shape& shape = weights.shape();
  for (int64_t i = -shape.size(); i < 0; ++i) {
    if (weights.dim(i) != 1 && (i < axis || weights.dim(i) != graph.dim(x, i))) return {};
  }
  return weights.reshaped(shape.slice(std::max<int64_t>(0, shape.size() + axis), shape.size()));
}

bool is_normalization(const Node& node) {
  return is_one_of(node,
                   {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}) &&
         std::count(node.outputs.begin(), node.outputs.end(), kOmitted) + 1 ==
             std::ssize(node.outputs);
}

// Takes the Mul, and then the Add, that follows.
void absorb_weights(GraphEditor& graph, Node& norm) {
  for (int input : {1, 2}) {
    const ValueId y = norm.output(0);
    Node* next = graph.sole_consumer(y);
    const Tensor scale = graph.constant(norm.input(1));
    const bool is_free =
        norm.input(2) == kOmitted &&
        (input == 1 ? scale.size() == 1 && scale.to_double() == 1 : norm.is("LayerNormalization"));
    if (!is_free || !next || !next->is(input == 1 ? "Mul" : "Add") ||
        graph.element_type(y) != graph.element_type(norm.input(0))) {
      continue;
    }
    const Tensor weights =
        row_weights(graph, other_input(*next, y), norm.input(0), norm.get_int("axis", -1));
    if (!weights.defined()) continue;
    graph.set_input(norm, input, graph.add_constant(weights));
    graph.absorb(norm, *next);
  }
}

void recognize(GraphEditor& graph, Node& root, const Pattern& pattern) {
  int64_t axis = 0;
  const Match match = pattern.match(graph, root, [&](const Match& m) {
    axis = first_axis(graph, *m.node("variance"));
    const auto fits = [&](const char* name) {
      return m[name] == kOmitted || row_weights(graph, m[name], m["x"], axis).defined();
    };
    return axis < 0 && (!m.node("mean") || first_axis(graph, *m.node("mean")) == axis) &&
           scalar_constant(graph, m["epsilon"], m["x"]) && fits("scale") && fits("bias");
  });
  if (!match) return;
  const ValueId x = match["x"];
  const auto weights = [&](const char* name) {
    return graph.add_constant(row_weights(graph, match[name], x, axis));
  };
  const ValueId scale = match["scale"] != kOmitted
                            ? weights("scale")
                            : graph.add_constant(Tensor::scalar(graph.element_type(x), 1));
  Node fused = match.node("mean") ? make_node("LayerNormalization", 17, {x, scale})
                                  : make_node("RMSNormalization", 23, {x, scale});
  if (match["bias"] != kOmitted) fused.inputs.push_back(weights("bias"));
  fused.set_int("axis", axis);
  fused.set_float("epsilon", graph.constant(match["epsilon"]).to_double());
  graph.replace(match.nodes, std::move(fused));
}

#define OL_CENTRED "d:Sub(x, mean:ReduceMean(x, _))"
#define OL_DEVIATION(of) \
  "Sqrt(Add(variance:ReduceMean([Pow(" of ", 2) | Mul(" of ", " of ")], _), #epsilon))"
#define OL_INVERSE(of) "[Reciprocal(" OL_DEVIATION(of) ") | Div(1, " OL_DEVIATION(of) ")]"
#define OL_STANDARD(first, of) \
  "[Div(" first ", " OL_DEVIATION(of) ") | Mul(" first ", " OL_INVERSE(of) ") | Mul(" first ", " OL_INVERSE(of) ", #scale) |" \
  " Div(Mul(" first ", #scale), " OL_DEVIATION(of) ")]"

void fuse_normalizations(GraphEditor& graph) {
  static const Pattern layer(OL_STANDARD(OL_CENTRED, "d")), rms(OL_STANDARD("x", "x"));
  // TensorFlow's: x f + (bias - mean f).
  static const Pattern folded(
      "Add(Mul(x, f:Mul(" OL_INVERSE(OL_CENTRED) ", #scale)), Sub(#bias, Mul(mean, f)))");
  for (const Pattern* pattern : {&folded, &layer, &rms}) {
    for (Node* node : graph.nodes()) {
      const bool may_end =
          pattern == &folded ? node->is("Add") : node->is("Mul") || node->is("Div");
      if (may_end && kFusedFloats.contains(graph.element_type(node->output(0))))
        recognize(graph, *node, *pattern);
    }
  }
  for (Node* node : graph.nodes()) {
    if (is_normalization(*node) && node->get_int("axis", -1) < 0) absorb_weights(graph, *node);
  }
}

OL_REGISTER_PASS("normalization", Stage::Recognize, fuse_normalizations);

}  // namespace
}  // namespace onnx_light
