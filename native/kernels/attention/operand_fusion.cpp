// Lets fused attention read its operands from before their transpositions, scalings and repeated
// heads, and write its result transposed. Each saves a copy.
#include <algorithm>

#include "graph/pass.h"
#include "kernels/attention/fused_attention.h"
#include "kernels/elementwise/scaling.h"

namespace onnx_light {
namespace {

using namespace fused_attention;

// The strides at which a tensor of `shape`, transposed by `order` and reshaped to `target`, lies in
// the memory of the first. Empty if it has none. An axis of one element counts as the outermost.
Shape strides_of_view(const Shape& shape, const Shape& order, const Shape& target) {
  const Shape from = contiguous_strides(shape);
  Shape strides = target;
  int64_t next = order.size(), left = 1, stride = 1;  // `left` elements lie `stride` apart.
  for (int64_t axis = target.size() - 1; axis >= 0; --axis) {
    while (left % target[axis] != 0) {
      if (next == 0) return {};
      const int64_t taken = order[--next];
      if (shape[taken] == 1) continue;
      if (left == 1) stride = from[taken];
      if (from[taken] != left * stride) return {};
      left *= shape[taken];
    }
    strides[axis] = target[axis] > 1 ? stride : axis == target.size() - 1 ? 0 : INT64_MAX;
    stride *= target[axis], left /= target[axis];
  }
  return strides;
}

class Operands {
 public:
  Operands(GraphEditor& graph, Node& node) : graph_(graph), node_(&node) {}

  void absorb() {
    for (bool edited = node_->get_ints(kHeadCounts).empty(); edited;) {
      edited = absorb_repeats();
      for (Input input : {kQ, kK, kV}) {
        edited |= absorb_transpose(input) || absorb_scaling(input) || absorb_view(input);
      }
    }
    Node* next = graph_.sole_consumer(node_->output(0));
    Shape order = graph_.permutation(next);
    if (order.size() != 4 || order[3] != 3) return;
    for (int64_t& axis : order) axis = node_->get_ints(kPermutation)[axis];
    node_->set_ints(kPermutation, order);
    graph_.absorb(*node_, *next);
  }

 private:
  Node* producer(Input input) const { return graph_.producer(node_->input(input)); }

  // Reads `id` instead of what the `skipped` nodes make of it.
  bool read(Input input, ValueId id, std::vector<Node*> skipped) {
    Node fused = *node_;
    fused.inputs[input] = id;
    skipped.push_back(node_);
    node_ = &graph_.replace(skipped, std::move(fused));
    return true;
  }

  ValueId add_view(const char* op_type, ValueId x, const Shape& argument, const Node& origin) {
    const ValueId list = graph_.add_constant(Tensor::from_ints(argument));
    return graph_.add(make_node(op_type, 13, {x, list}, {graph_.add_value()}), origin).output(0);
  }

  void reorder(Input input, const Shape& order) {
    Shape axes = node_->get_ints(kAxes[input]);
    for (int64_t& axis : axes) axis = order[axis];
    node_->set_ints(kAxes[input], axes);
  }

  bool absorb_transpose(Input input) {
    Node* transpose = producer(input);
    const Shape order = graph_.permutation(transpose);
    if (order.size() != 4) return false;
    reorder(input, order);
    return read(input, transpose->input(0), {transpose});
  }

  bool absorb_scaling(Input input) {
    Node *view = producer(input), *node = view;
    const bool is_viewed = view && view->is("Reshape");
    if (is_viewed)
      node = graph_.use_count(view->input(0)) == 1 ? graph_.producer(view->input(0)) : nullptr;
    const auto scaling = input == kV ? std::nullopt : scaling_of(graph_, node);
    const float scale = scaling ? node_->get_float(kScale) * scaling->factor : 0;
    if (!__builtin_isnormal(scale)) return false;
    node_->set_float(kScale, scale);
    if (!is_viewed) return read(input, scaling->x, {node});
    Node direct = *view;
    direct.inputs[0] = scaling->x, direct.outputs = {graph_.add_value()};
    return read(input, graph_.add(std::move(direct), *view).output(0), {node, view});
  }

  // A Reshape of a Transpose, as a transposition of a Reshape.
  bool absorb_view(Input input) {
    Node* view = producer(input);
    Node* transpose = view && view->is("Reshape") ? graph_.producer(view->input(0)) : nullptr;
    const Shape order = graph_.permutation(transpose);
    if (order.empty()) return false;
    const Shape from = graph_.type(transpose->input(0)).shape,
                target = graph_.type(view->output(0)).shape;
    const auto is_open = [](int64_t size) { return size <= 0; };
    if (from.empty() || target.size() != 4 || std::ranges::any_of(from, is_open) ||
        std::ranges::any_of(target, is_open) || from.product() != target.product()) {
      return false;
    }
    const Shape strides = strides_of_view(from, order, target);
    if (strides.empty()) return false;
    Shape places = Shape::filled(4, 0), stored = target;
    for (int64_t axis = 0; axis < 4; ++axis) {
      for (int64_t other = 0; other < 4; ++other) {
        places[axis] +=
            strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
      }
      stored[places[axis]] = target[axis];
    }
    reorder(input, places);
    return read(input, add_view("Reshape", transpose->input(0), stored, *view), {transpose, view});
  }

  // The Expand of [batch, heads, 1, rows, columns] behind an operand.
  Node* repetition(Input input) const {
    Node* view = producer(input);
    Node* expand = view && view->is("Reshape") ? graph_.producer(view->input(0)) : nullptr;
    if (!expand || !expand->is("Expand") || node_->get_ints(kAxes[input])[1] != 1) return nullptr;
    const Shape& wide = graph_.type(expand->output(0)).shape;
    if (wide.size() != 5 || wide[1] < 1 || wide[2] < 1) return nullptr;
    const bool fits =
        graph_.type(expand->input(0)).shape == Shape{wide[0], wide[1], 1, wide[3], wide[4]} &&
        graph_.type(view->output(0)).shape == Shape{wide[0], wide[1] * wide[2], wide[3], wide[4]};
    return fits ? expand : nullptr;
  }

  bool absorb_repeats() {
    Node *keys = repetition(kK), *values = repetition(kV);
    if (!keys || !values || keys == values || node_->has(kRepeats)) return false;
    const int64_t repeats = graph_.dim(keys->output(0), 2);
    if (repeats != graph_.dim(values->output(0), 2)) return false;
    node_->set_int(kRepeats, repeats);
    read(kK, add_view("Squeeze", keys->input(0), {2}, *keys), {keys, producer(kK)});
    return read(kV, add_view("Squeeze", values->input(0), {2}, *values), {values, producer(kV)});
  }

  GraphEditor& graph_;
  Node* node_;
};

void fuse_operands(GraphEditor& graph) {
  for (Node* node : graph.nodes("Attention", kInternalDomain)) Operands(graph, *node).absorb();
}

OL_REGISTER_PASS("attention_operands", Stage::Recognize, fuse_operands);

}  // namespace
}  // namespace onnx_light
