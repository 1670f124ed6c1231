// Keeps 8-bit images with their channels last from one convolution to the next. A convolution is
// put between two Transposes, and the second moves down past whatever can work in that layout.
#include "kernels/quantization/byte_images.h"
#include "kernels/quantization/passes/codes_in_graph.h"
#include "kernels/quantization/quantized_conv.h"

namespace onnx_light {
namespace {

Node transposition(ValueId x, const Shape& order) {
  Node node = make_node("Transpose", 13, {x});
  node.set_ints("perm", order);
  return node;
}

class Relayout {
 public:
  Relayout(GraphEditor& graph, Node& node) : graph_(graph), node_(node), moved_(node) {}

  void apply() {
    if (node_.outputs.size() != 1 ||
        !kQuantizedBytes.contains(graph_.element_type(node_.output(0))) ||
        node_.get_int("channels_last", 0) || !rewrite()) {
      return;
    }
    for (int input : images_) moved_.inputs[input] = with_channels_last(node_.input(input));
    const ValueId y = node_.output(0), last = value_like(y);
    Node back = transposition(last, to_first_order(rank_));
    back.outputs = {y}, moved_.outputs = {last};
    graph_.add(std::move(back), node_);
    graph_.replace({&node_}, std::move(moved_));
  }

 private:
  bool is(std::string_view op_type) const { return node_.is(op_type, kContrib); }

  // Chooses the inputs that are images, and adapts the rest of the node. False if it must stay.
  bool rewrite() {
    if (node_.is("QLinearConv") || is("QLinearConv") || node_.is("QLinearConv", kInternalDomain)) {
      // A model of one node measures that kernel.
      if (graph_.is_graph_output(node_.output(0)) && !graph_.producer(node_.input(0))) return false;
      rank_ = graph_.rank(node_.input(qlinear_conv::kW)), images_ = {0};
      if (node_.domain.empty()) moved_.domain = kContrib, moved_.opset = 1;
      moved_.set_int("channels_last", 1);
      return rank_ >= 3;
    }
    if (node_.is("LookUp", kInternalDomain) || is("QLinearSigmoid") || is("QLinearLeakyRelu")) {
      return follows({0});
    }
    if (is("QLinearAdd") || is("QLinearMul")) return follows({0, 3});
    if (is("QLinearAveragePool") || is("QLinearGlobalAveragePool")) {
      return moved_.set_int("channels_last", 1), follows({0});
    }
    if (node_.is("MaxPool")) {
      moved_.op_type = "NhwcMaxPool", moved_.domain = kContrib, moved_.opset = 1;
      return follows({0});
    }
    if (node_.is("Pad")) return follows({0}) && node_.input(3) == kOmitted && reorder(1, 2);
    if (node_.is("Resize")) {
      return node_.opset >= 11 && !node_.has("axes") &&
             node_.get_string("mode", "nearest") == "nearest" && follows({0}) && reorder(1, 2) &&
             reorder(2, 1) && reorder(3, 1);
    }
    return (is("QLinearConcat") || node_.is("Concat")) && concat();
  }

  bool concat() {
    std::vector<int> parts;
    const int step = node_.is("Concat") ? 1 : 3;
    for (int i = step - 1; i < std::ssize(node_.inputs); i += step) parts.push_back(i);
    const int64_t axis = node_.get_int("axis", INT64_MAX);
    if (!follows(parts) || axis < -rank_ || axis >= rank_) return false;
    moved_.set_int("axis", to_first_order(rank_)[(axis + rank_) % rank_]);
    return true;
  }

  // A constant input that is `lists` lists, each with an entry for every axis.
  bool reorder(int input, int64_t lists) {
    if (node_.input(input) == kOmitted) return true;
    const Tensor given = graph_.constant(node_.input(input));
    if (!kNumbers.contains(given.dtype())) return false;
    if (given.size() != lists * rank_) return given.size() == 0;
    const Shape order = to_last_order(rank_);
    Tensor reordered(given.dtype(), given.shape());
    for (int64_t i = 0, size = given.item_size(); i < given.size(); ++i) {
      copy_elements(given.dtype(), given.raw() + (i - i % rank_ + order[i % rank_]) * size,
                    reordered.raw() + i * size, 1);
    }
    moved_.inputs[input] = graph_.add_constant(reordered);
    return true;
  }

  // The value that a Transpose made `id` from, if that moved the channels forward.
  ValueId twin(ValueId id) const {
    const Node* node = graph_.producer(id);
    if (!node || !node->is("Transpose")) return kOmitted;
    const Shape& order = node->get_ints("perm");
    const bool fits = order.size() >= 3 && order == to_first_order(order.size());
    return fits ? node->input(0) : kOmitted;
  }

  // Whether one of these inputs has its channels last already, and the others have or are
  // constants.
  bool follows(const std::vector<int>& inputs) {
    images_ = inputs;
    int64_t constants_rank = 0;
    for (int input : inputs) {
      const ValueId id = node_.input(input);
      if (twin(id) != kOmitted) {
        const int64_t rank = graph_.producer(id)->get_ints("perm").size();
        if (rank_ && rank != rank_) return false;
        rank_ = rank;
      } else if (graph_.constant(id).defined()) {
        constants_rank = std::max(constants_rank, graph_.rank(id));
      } else {
        return false;
      }
    }
    return rank_ && constants_rank <= rank_;
  }

  ValueId value_like(ValueId id) {
    StaticType type = graph_.type(id);
    type.has_shape = graph_.rank(id) == rank_;
    type.shape = type.has_shape ? channels_last_shape(type.shape) : Shape();
    return graph_.add_value(type);
  }

  ValueId with_channels_last(ValueId id) {
    if (twin(id) != kOmitted && graph_.producer(id)->get_ints("perm").size() == rank_) {
      return twin(id);
    }
    if (const Tensor constant = graph_.constant(id);
        constant.defined() && constant.rank() < rank_) {
      Shape shape = Shape::filled(rank_ - constant.rank(), 1);
      shape.append(constant.shape());
      id = graph_.add_constant(constant.reshaped(shape));
    }
    Node node = transposition(id, to_last_order(rank_));
    node.outputs = {value_like(id)};
    return graph_.add(std::move(node), node_).output(0);
  }

  GraphEditor& graph_;
  Node& node_;
  Node moved_;
  std::vector<int> images_;
  int64_t rank_ = 0;
};

void keep_codes_channels_last(GraphEditor& graph) {
  for (Node* node : graph.nodes()) Relayout(graph, *node).apply();
}

// The residual sum of a network's block becomes the epilogue of its last convolution.
void fuse_sums(GraphEditor& graph) {
  using namespace qlinear_conv;
  for (Node* add : graph.nodes("QLinearAdd", kContrib)) {
    for (int own : {0, 3}) {
      Node* conv = graph.producer(add->input(own));
      if (!conv || conv->op_type != "QLinearConv" || conv->domain.empty() ||
          !conv->get_int("channels_last", 0) || conv->input(kAddend) != kOmitted ||
          graph.sole_consumer(conv->output(0)) != add ||
          graph.element_type(conv->output(0)) != graph.element_type(add->output(0))) {
        continue;
      }
      const auto same = [&](int of_conv, int of_add) {
        const Tensor a = graph.constant(conv->input(of_conv)),
                     b = graph.constant(add->input(of_add));
        return a.size() == 1 && b.size() == 1 && a.to_double() == b.to_double();
      };
      if (!same(kYScale, own + 1) || !same(kYZero, own + 2)) continue;
      Node fused = *conv;
      fused.domain = kInternalDomain, fused.outputs = add->outputs;
      fused.inputs.resize(kAddend, kOmitted);
      for (int input : {3 - own, 4 - own, 5 - own, 6, 7}) fused.inputs.push_back(add->input(input));
      fused.set_float(kSumMinimum, add->get_float(kCodesMinimum, -__builtin_inff()));
      fused.set_float(kSumMaximum, add->get_float(kCodesMaximum, __builtin_inff()));
      graph.replace({conv, add}, std::move(fused));
      break;
    }
  }
}

OL_REGISTER_PASS("quantized_channels_last", Stage::Layout, keep_codes_channels_last);
OL_REGISTER_PASS("quantized_conv_sum", Stage::Layout, fuse_sums);

}  // namespace
}  // namespace onnx_light
