// Recognises a Softmax or a LogSoftmax that a model spells out. One kernel reads memory once, and
// keeps the small terms that Log(sum) has already rounded away.
#include "graph/pass.h"

namespace onnx_light {
namespace {

constexpr int kOneAxisOpset = 13;

// Empty unless the reduction keeps its dimensions and has one constant axis.
Shape only_axis(const GraphEditor& graph, const Node& reduction) {
  Shape axes = graph.argument(reduction, "axes", 1);
  if (axes.size() != 1 || !reduction.get_int("keepdims", 1)) return {};
  const int64_t rank = graph.rank(reduction.input(0));
  if (axes[0] >= 0 && axes[0] < rank) axes[0] -= rank;
  return axes;
}

void fuse(GraphEditor& graph, const char* root, const Pattern& pattern, const char* op_type) {
  for (Node* node : graph.nodes(root)) {
    const Match match = pattern.match(graph, *node);
    if (!match) continue;
    const Shape axis = only_axis(graph, *match.node("peak"));
    if (axis.empty() || axis != only_axis(graph, *match.node("sum"))) continue;
    Node fused = make_node(op_type, kOneAxisOpset, {match["x"]});
    fused.set_int("axis", axis[0]);
    graph.replace(match.nodes, std::move(fused));
  }
}

void fuse_softmax(GraphEditor& graph) {
  static const Pattern plain("Div(e:Exp(Sub(x, peak:ReduceMax(x, _))), sum:ReduceSum(e, _))");
  static const Pattern logarithm(
      "Sub(shifted:Sub(x, peak:ReduceMax(x, _)), Log(sum:ReduceSum(Exp(shifted), _)))");
  fuse(graph, "Div", plain, "Softmax");
  fuse(graph, "Sub", logarithm, "LogSoftmax");
}

OL_REGISTER_PASS("softmax", Stage::Recognize, fuse_softmax);

}  // namespace
}  // namespace onnx_light
