// Keeps float images with their channels last from one convolution to the next. One walk down the
// graph moves each convolution, and each node that can follow a moved one. Every moved image gets a
// Transpose back, which stays only if something still reads it.
#include <algorithm>
#include <unordered_map>

#include "graph/pass.h"
#include "graph/rewriter.h"
#include "kernels/convolution/conv.h"
#include "kernels/convolution/passes/forms.h"
#include "kernels/convolution/window.h"
#include "kernels/shape/span.h"

namespace onnx_light {
namespace {

class Layout {
 public:
  explicit Layout(GraphEditor& graph) : graph_(graph) {}

  void run() {
    for (Node* node : graph_.nodes()) visit(*node);
    for (Node* back : backs_) {
      if (graph_.use_count(back->output(0)) == 0) graph_.remove(*back);
    }
  }

 private:
  void visit(Node& node) {
    if (node.outputs.empty() || std::ranges::count(node.outputs, kOmitted)) return;
    if (auto form = convolution_form(graph_, node)) return convolution(node, *form);
    if (node.is("Reshape")) return shuffle(node);
    const auto image = std::ranges::find_if(node.inputs, [&](ValueId id) { return is_moved(id); });
    if (image == node.inputs.end()) return;
    const int64_t rank = graph_.rank(moved_[*image]);
    if (node.is("BatchNormalization")) return normalization(node, rank);
    if (node.is("Shape")) return shape(node, rank);
    auto form = following_form(graph_, node, rank);
    if (!form) return;
    bool follows = false;
    for (int input : form->images) {
      if (!is_cheap_to_move(node.input(input), rank)) return;
      follows |= is_moved(node.input(input));
    }
    if (follows) move(node, *form, rank);
  }

  void convolution(Node& node, ChannelsLastForm& form) {
    // Alone, it would gain less than its two Transposes cost.
    if (graph_.is_graph_output(node.output(0)) && !graph_.producer(node.input(0))) return;
    const int64_t rank = graph_.rank(node.input(1));
    const ValueId addend = node.input(kConvAddend);
    if (is_moved(node.input(0)) && rank_of(node.input(0)) != rank) return;
    if (addend == kOmitted || rank_of(addend) == rank) move(node, form, rank);
  }

  // As a depthwise Conv of one tap, it takes in the scales, shifts and activation that follow.
  void normalization(Node& node, int64_t rank) {
    const ValueId x = node.input(0);
    const int64_t channels = graph_.constant(node.input(1)).size();
    if (!is_moved(x) || channels < 2) return;
    Shape shape = Shape::filled(rank, 1);
    shape[0] = channels;
    Tensor ones(DType::Float, shape);
    std::fill_n(ones.data<float>(), channels, 1.0f);
    const ValueId same = graph_.add_value(graph_.type(x));
    Node& conv = graph_.add(make_node("Conv", 11, {x, graph_.add_constant(ones)}, {same}), node);
    conv.set_int("group", channels);
    graph_.set_input(node, 0, same);
    fuse_conv_epilogue(graph_, conv);
    if (node.op_type.empty()) return visit(conv);
    graph_.set_input(node, 0, x);
    graph_.remove(conv);
  }

  // ShuffleNet deals out the channels by swapping two axes that it splits them into.
  void shuffle(Node& node) {
    static const Pattern pattern("Reshape(swap:Transpose(split:Reshape(x, _)), _)");
    const Match m = pattern.match(graph_, node);
    if (!m || !is_moved(m["x"]) || graph_.rank(m["x"]) != 4 ||
        !graph_.same_shape(m["x"], node.output(0)) ||
        m.node("swap")->get_ints("perm") != Shape{0, 2, 1, 3, 4}) {
      return;
    }
    const Shape& x = graph_.type(m["x"]).shape;
    const int64_t groups = graph_.dim(m["split"], 1), members = graph_.dim(m["split"], 2);
    if (groups < 1 || members < 1 || x[1] < 1 || x[1] % groups || x[1] / groups != members ||
        graph_.dim(m["split"], 0) != x[0]) {
      return;
    }
    Shape order;
    for (int64_t i = 0; i < x[1]; ++i) order.push_back(i % groups * members + i / groups);
    const ValueId y = node.output(0), indices = graph_.add_constant(Tensor::from_ints(order));
    Node gather = make_node("Gather", 13, {moved_[m["x"]], indices}, {value_like(y, 4)});
    gather.set_int("axis", 3);
    moved_[y] = gather.output(0);
    backs_.push_back(&transpose(moved_[y], to_first_order(4), y, node));
    graph_.replace(m.nodes, std::move(gather));
  }

  // So that no image is transposed just to be measured.
  void shape(Node& node, int64_t rank) {
    const Span span = clamp_span(node.get_int("start", 0), node.get_int("end", rank), 1, rank);
    const ValueId sizes = graph_.add_value({DType::Int64, true, {rank}});
    const Tensor order =
        Tensor::from_ints(to_first_order(rank).slice(span.first, span.first + span.count));
    graph_.add(make_node("Shape", 13, {moved_[node.input(0)]}, {sizes}), node);
    graph_.replace({&node}, make_node("Gather", 13, {sizes, graph_.add_constant(order)}));
  }

  void move(Node& node, ChannelsLastForm& form, int64_t rank) {
    for (int input : form.images) {
      form.node.inputs[input] = with_channels_last(node.input(input), rank, node);
    }
    for (ValueId& output : form.node.outputs) {
      if (!form.makes_images) break;
      const ValueId y = output;
      output = moved_[y] = value_like(y, rank);
      backs_.push_back(&transpose(output, to_first_order(rank), y, node));
    }
    graph_.replace({&node}, std::move(form.node));
  }

  // It stands for no node of the model, so a profile gives all of `origin`'s work to one step.
  Node& transpose(ValueId x, const Shape& order, ValueId y, const Node& origin) {
    Node& node = graph_.add(make_node("Transpose", 13, {x}, {y}), origin);
    node.set_ints("perm", order);
    graph_node(node).sources.clear();
    return node;
  }

  bool is_moved(ValueId id) const { return moved_.contains(id); }
  int64_t rank_of(ValueId id) const { return graph_.rank(is_moved(id) ? moved_.at(id) : id); }

  // The input of the model's own Transpose, if that is what moved the channels forward.
  ValueId before_transpose(ValueId id, int64_t rank) const {
    const Node* node = graph_.producer(id);
    const bool fits =
        node && node->is("Transpose") && node->get_ints("perm") == to_first_order(rank);
    return fits ? node->input(0) : kOmitted;
  }

  bool is_single_value(ValueId id, int64_t rank) const {
    const int64_t own = graph_.rank(id);
    return own >= 0 && own <= rank && graph_.type(id).shape == Shape::filled(own, 1);
  }

  bool is_cheap_to_move(ValueId id, int64_t rank) const {
    if (graph_.element_type(id) != DType::Float) return false;
    if (is_moved(id)) return rank_of(id) == rank;
    if (graph_.constant(id).defined()) return graph_.rank(id) <= rank;
    if (before_transpose(id, rank) != kOmitted || is_single_value(id, rank)) return true;
    if (graph_.rank(id) != rank) return false;
    // A mask, or a value for each channel, lies the same either way.
    const Shape& shape = graph_.type(id).shape;
    return transposed_.contains(id) || shape[1] == 1 ||
           spatial_shape(shape) == Shape::filled(rank - 2, 1);
  }

  ValueId value_like(ValueId id, int64_t rank) {
    const bool is_known = graph_.rank(id) == rank;
    return graph_.add_value(
        {DType::Float, true,
         is_known ? channels_last_shape(graph_.type(id).shape) : Shape::filled(rank, -1)});
  }

  ValueId with_channels_last(ValueId id, int64_t rank, const Node& reader) {
    if (is_moved(id)) return moved_[id];
    if (is_single_value(id, rank)) return id;
    if (const ValueId before = before_transpose(id, rank); before != kOmitted) return before;
    if (const Tensor constant = graph_.constant(id); constant.defined() && constant.rank() < rank) {
      Shape shape = Shape::filled(rank - constant.rank(), 1);
      shape.append(constant.shape());
      id = graph_.add_constant(constant.reshaped(shape));
    }
    if (!transposed_.contains(id) || graph_.rank(transposed_[id]) != rank) {
      transposed_[id] = value_like(id, rank);
      transpose(id, to_last_order(rank), transposed_[id], reader);
    }
    return transposed_[id];
  }

  GraphEditor& graph_;
  // The channels-last twin of a value: made by a moved node, or else by a Transpose of it.
  std::unordered_map<ValueId, ValueId> moved_, transposed_;
  std::vector<Node*> backs_;
};

void keep_channels_last(GraphEditor& graph) { Layout(graph).run(); }

OL_REGISTER_PASS("channels_last", Stage::Layout, keep_channels_last);

}  // namespace
}  // namespace onnx_light
