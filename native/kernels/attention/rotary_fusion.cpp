// Recognises rotary position embedding as decoders spell it out, in seven passes over memory.
#include "graph/inference.h"
#include "graph/pass.h"
#include "kernels/elementwise/scaling.h"

namespace onnx_light {
namespace {

// Whether a Slice takes that half of the last axis.
bool takes_half(const GraphEditor& graph, const Node& slice, bool second) {
  const auto only = [&](int input) -> std::optional<int64_t> {
    const Tensor list = graph.constant(slice.input(input));
    if (list.size() != 1 || !kIntegers.contains(list.dtype())) return {};
    return list.to_int();
  };
  const int64_t rank = graph.rank(slice.input(0)), width = graph.dim(slice.input(0), -1);
  return (only(3) == -1 || only(3) == rank - 1) && (slice.input(4) == kOmitted || only(4) == 1) &&
         only(1) == (second ? width / 2 : 0) && (second ? only(2) >= width : only(2) == width / 2);
}

void fuse_rotary(GraphEditor& graph) {
  static const Pattern pattern(
      "Add(Mul(x, cos), Mul(both:Concat(Neg(second:Slice(x, ...)), first:Slice(x, ...)), sin))");
  for (Node* node : graph.nodes("Add")) {
    Match match = pattern.match(graph, *node, [&](const Match& m) {
      const int64_t rank = graph.rank(m["x"]), width = graph.dim(m["x"], -1);
      const int64_t axis = m.node("both")->get_int("axis", 0);
      return kFusedFloats.contains(graph.element_type(m["x"])) && rank > 1 && width > 0 &&
             width % 2 == 0 && graph.dim(m["cos"], -1) == width &&
             graph.dim(m["sin"], -1) == width && (axis == -1 || axis == rank - 1) &&
             takes_half(graph, *m.node("first"), false) &&
             takes_half(graph, *m.node("second"), true);
    });
    if (!match) continue;
    Node fused = make_internal_node("RotateHalf", {match["x"], match["cos"], match["sin"]});
    const Shape heads_first{0, 2, 1, 3};
    Node* source = graph.producer(match["x"]);
    if (source && source->is("Transpose") && source->get_ints("perm") == heads_first &&
        graph.rank(source->input(0)) == 4) {
      fused.inputs[0] = source->input(0);
      fused.set_ints("perm", heads_first);
      match.nodes.insert(match.nodes.begin(), source);
    }
    graph.replace(match.nodes, std::move(fused));
  }
}

void infer_result(Inference& f) {
  f.set_type(0, f.type(0));
  Shape shape = f.shape(0);
  if (f.node.has("perm") && shape.size() == 4) std::swap(shape[1], shape[2]);
  f.set_shape(0, f.broadcast(shape, f.broadcast(f.shape(1), f.shape(2))));
}

OL_INFER(kInternalDomain, "RotateHalf", infer_result);
OL_REGISTER_PASS("rotary", Stage::Recognize, fuse_rotary);

}  // namespace
}  // namespace onnx_light
