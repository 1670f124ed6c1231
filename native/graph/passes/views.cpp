// Shortens chains of nodes that only rearrange a tensor, and frees a Reshape from the nodes that
// compute its shape.
#include <utility>

#include "graph/inference.h"
#include "graph/pass.h"
#include "graph/rewriter.h"

namespace onnx_light {
namespace {

bool is_view(const Node* node) {
  return node && is_one_of(*node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
}

// The constant that makes Reshape turn `from` into `to`: 0 copies a size, and -1 takes the rest.
std::optional<Shape> constant_target(const StaticType& from, Shape to) {
  bool copies = false, infers = false;
  for (int64_t axis = 0; axis < to.size(); ++axis) {
    int64_t& size = to[axis];
    if (size > 0) continue;
    if (is_symbol(size) && axis < from.shape.size() && from.shape[axis] == size) {
      size = 0, copies = true;
    } else if (size == 0 || std::exchange(infers, true)) {
      return {};
    } else {
      size = -1;
    }
  }
  if (copies && infers) return {};  // If a copied size is 0, there is no telling the rest.
  return to;
}

Node reshape(GraphEditor& graph, ValueId x, const Shape& target) {
  return make_node("Reshape", 13, {x, graph.add_constant(Tensor::from_ints(target))});
}

// Where the entries are 0, -1 or numbers, they keep their meaning; a symbol must be a copy.
void free_from_shape_nodes(GraphEditor& graph, Node& node) {
  if (graph.constant(node.input(1)).defined()) return;
  std::optional<Shape> target = Inference(graph.rewriter().model, node).entries(1);
  if (!target || (node.get_int("allowzero", 0) && target->contains(0))) return;
  for (int64_t axis = 0; axis < target->size(); ++axis) {
    int64_t& entry = (*target)[axis];
    if (is_number(entry)) continue;
    if (entry != graph.dim(node.input(0), axis)) return;
    entry = 0;
  }
  graph.replace({&node}, reshape(graph, node.input(0), *target));
}

void merge_views(GraphEditor& graph, Node& node) {
  Node* first = graph.producer(node.input(0));
  if (!is_view(first) || graph.rank(node.output(0)) < 0) return;
  const ValueId x = first->input(0);
  if (const auto target = constant_target(graph.type(x), graph.type(node.output(0)).shape)) {
    graph.replace({first, &node}, reshape(graph, x, *target));
  }
}

void merge_transposes(GraphEditor& graph, Node& node) {
  Node* first = graph.producer(node.input(0));
  const Shape earlier = graph.permutation(first);
  Shape order = graph.permutation(&node);
  if (order.empty() || earlier.size() != order.size()) return;
  for (int64_t& axis : order) axis = earlier[axis];
  Node both = make_node("Transpose", node.opset, {first->input(0)});
  both.set_ints("perm", order);
  graph.replace({first, &node}, std::move(both));
}

void simplify_views(GraphEditor& graph) {
  for (Node* node : graph.nodes("Reshape")) free_from_shape_nodes(graph, *node);
  for (Node* node : graph.nodes()) {
    if (is_view(node)) merge_views(graph, *node);
    if (node->is("Transpose")) merge_transposes(graph, *node);
  }
}

OL_REGISTER_PASS("views", Stage::Simplify, simplify_views);

}  // namespace
}  // namespace onnx_light
