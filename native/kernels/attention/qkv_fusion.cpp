// Gives fused attention its Q, K and V as one tensor: from one product in place of three, or from
// before the Split that copies them out of one.
#include <algorithm>
#include <array>

#include "graph/pass.h"
#include "kernels/attention/fused_attention.h"
#include "kernels/linalg/dense.h"

namespace onnx_light {
namespace {

using namespace fused_attention;
using Three = std::array<Node*, 3>;

// Side by side. A part that is not defined is zeros.
Tensor joined_columns(const std::array<Tensor, 3>& parts, DType type, int64_t rows,
                      const Shape& columns) {
  Tensor whole(type, {rows, columns[0] + columns[1] + columns[2]});
  char* target = whole.raw();
  for (int64_t i = 0; i < 3 * rows; ++i) {
    const Tensor& part = parts[i % 3];
    const int64_t bytes = columns[i % 3] * whole.item_size();
    target = part.defined() ? std::copy_n(part.raw() + i / 3 * bytes, bytes, target)
                            : std::fill_n(target, bytes, 0);
  }
  return whole;
}

// The product that gives what the three give, side by side; null if they differ in more than that.
Node* merge_products(GraphEditor& graph, const Three& products, const Shape& columns) {
  const ValueId x = products[0]->input(0);
  const DType type = graph.element_type(x);
  std::array<Tensor, 3> weights, biases;
  for (int i = 0; i < 3; ++i) {
    const Node& node = *products[i];
    if (!node.is("MatMul") && !node.is("MatMul", kInternalDomain)) return nullptr;
    weights[i] = graph.constant(node.input(1)),
    biases[i] = graph.constant(node.input(dense::kBias));
    if (node.input(0) != x || node.inputs.size() > dense::kBias + 1 || !node.attributes.empty() ||
        graph.use_count(node.input(1)) != 1 || weights[i].dtype() != type ||
        weights[i].rank() != 2 || weights[i].shape() != Shape{weights[0].dim(0), columns[i]}) {
      return nullptr;
    }
  }
  const Tensor all = joined_columns(weights, type, weights[0].dim(0), columns);
  Node merged = make_internal_node("MatMul", {x, graph.add_constant(all)}, {graph.add_value()});
  if (std::ranges::any_of(biases, &Tensor::defined)) {
    merged.inputs.push_back(
        graph.add_constant(joined_columns(biases, type, 1, columns).reshaped({all.dim(1)})));
  }
  return &graph.add(std::move(merged), *products[0]);
}

bool is_split_into(const GraphEditor& graph, const Node& split, const Three& views) {
  const int64_t axis = split.is("Split") ? split.get_int("axis", 0) : 0;
  return (axis == 2 || axis == -1) && graph.rank(split.input(0)) == 3 &&
         split.outputs == std::vector{views[0]->input(0), views[1]->input(0), views[2]->input(0)};
}

void pack_operands(GraphEditor& graph, Node& attention) {
  Three views, sources;
  Shape counts, columns;
  const int64_t size = graph.dim(attention.input(kQ), 3);
  for (int i : {kQ, kK, kV}) {
    const ValueId id = attention.input(i);
    Node* view = views[i] = graph.use_count(id) == 1 ? graph.producer(id) : nullptr;
    if (!view || !view->is("Reshape") || graph.use_count(view->input(0)) != 1) return;
    const Shape &axes = attention.get_ints(kAxes[i]), &from = graph.type(view->input(0)).shape;
    if (size <= 0 || axes[1] != 2 || axes[3] != 3 || from.size() != 3 || from[2] <= 0 ||
        from[2] % size || graph.type(id).shape != Shape{from[0], from[1], from[2] / size, size} ||
        !(sources[i] = graph.producer(view->input(0)))) {
      return;
    }
    columns.push_back(from[2]), counts.push_back(from[2] / size);
  }
  const bool is_split = is_split_into(graph, *sources[0], views);
  Node* product = is_split ? nullptr : merge_products(graph, sources, columns);
  if (!is_split && !product) return;

  const ValueId target =
      graph.add_constant(Tensor::from_ints({0, 0, counts[0] + counts[1] + counts[2], size}));
  const ValueId whole = is_split ? sources[0]->input(0) : product->output(0),
                heads = graph.add_value();
  attention.set_ints(kHeadCounts, counts);
  for (int i : {kQ, kK, kV}) graph.set_input(attention, i, i == kQ ? heads : kOmitted);
  graph.replace({is_split ? sources[0] : nullptr, views[0], views[1], views[2]},
                make_node("Reshape", 13, {whole, target}, {heads}));
  if (product) graph.replace({sources[0], sources[1], sources[2], product}, Node(*product));
}

void fuse_qkv(GraphEditor& graph) {
  for (Node* node : graph.nodes("Attention", kInternalDomain)) pack_operands(graph, *node);
}

OL_REGISTER_PASS("packed_qkv", Stage::Fuse, fuse_qkv);

}  // namespace
}  // namespace onnx_light
