#include "kernels/convolution/passes/forms.h"

#include <algorithm>
#include <numeric>

#include "kernels/convolution/conv.h"
#include "kernels/convolution/window.h"
#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

using Form = std::optional<ChannelsLastForm>;

// Narrower groups leave most lanes of a vector idle.
constexpr int64_t kFewestFiltersInGroup = 4;
// Wider windows are cheaper one axis at a time, as the channels-first pools work.
constexpr int64_t kMostPoolTaps = 256;

Node internal(Node node, std::string_view op_type) {
  node.op_type = op_type, node.domain = kInternalDomain, node.opset = 1;
  return node;
}

bool has_bias_for(const GraphEditor& graph, const Node& node, int64_t filters) {
  const Tensor bias = graph.constant(node.input(2));
  return node.input(2) == kOmitted ||
         (bias.dtype() == DType::Float && bias.shape() == Shape{filters});
}

Form conv_form(const GraphEditor& graph, const Node& node, const Shape& w) {
  const int64_t groups = node.get_int("group", 1);
  if (groups < 1 || w[0] % groups || !has_bias_for(graph, node, w[0])) return {};
  const bool is_depthwise = w[0] == groups && w[1] == 1;
  if (groups > 1 && !is_depthwise && w[0] / groups < kFewestFiltersInGroup) return {};
  ChannelsLastForm form{internal(node, "ChannelsLastConv"), {0}};
  if (node.input(kConvAddend) != kOmitted) form.images.push_back(kConvAddend);
  return form;
}

Form conv_transpose_form(const GraphEditor& graph, const Node& node, const Shape& w) {
  const Shape &strides = node.get_ints("strides"), &dilations = node.get_ints("dilations");
  if (node.get_int("group", 1) != 1 || !has_bias_for(graph, node, w[1]) ||
      (!strides.empty() && strides.size() != w.size() - 2) ||
      dilations != Shape::filled(dilations.size(), 1)) {
    return {};
  }
  for (int64_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] < 1 || strides[axis] > w[2 + axis]) return {};
  }
  return ChannelsLastForm{internal(node, "ChannelsLastConvTranspose"), {0}};
}

// Rewrites the arguments that name axes, or that list something for each axis.
class Follower {
 public:
  Follower(GraphEditor& graph, const Node& node, int64_t rank)
      : graph_(graph), old_(node), rank_(rank), form_{node, {0}} {}

  Form form() { return follows() ? Form(std::move(form_)) : Form(); }

 private:
  bool follows() {
    if (is_one_of(old_, {"Abs",      "Celu",        "Clip",      "Elu",       "Erf",     "Exp",
                         "Gelu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Log",     "Mish",
                         "Neg",      "Reciprocal",  "Relu",      "Selu",      "Sigmoid", "Sin",
                         "Softplus", "Sqrt",        "Swish",     "Tanh"})) {
      return true;
    }
    if (is_one_of(old_,
                  {"Add", "Div", "Max", "Mean", "Min", "Mul", "Pow", "PRelu", "Sub", "Sum"})) {
      return old_.opset >= 7 && all_are_images();
    }
    if (old_.is("SwiGLU", kInternalDomain)) return all_are_images();
    if (is_one_of(old_, {"MaxPool", "AveragePool"})) return pool();
    if (is_one_of(old_, {"GlobalAveragePool", "GlobalMaxPool"})) return global_pool();
    if (is_one_of(old_, {"ReduceMax", "ReduceMean", "ReduceSum", "ReduceL2"})) return reduction();
    if (old_.is("Concat")) return concat();
    if (old_.is("Split")) return move_axis(old_.get_int("axis", 0));
    if (old_.is("Slice")) return old_.input(3) != kOmitted && move_axes(3);
    if (old_.is("Pad"))
      return old_.opset >= 11 && (old_.input(3) != kOmitted ? move_axes(3) : reorder(1, 2));
    if (old_.is("Resize")) return resize();
    return false;
  }

  bool all_are_images() {
    form_.images.resize(old_.inputs.size());
    std::iota(form_.images.begin(), form_.images.end(), 0);
    return true;
  }

  bool concat() {
    // No part may be given more axes, as an operand that broadcasts is.
    const auto fits = [&](ValueId id) { return graph_.rank(id) < 0 || graph_.rank(id) == rank_; };
    return std::ranges::all_of(old_.inputs, fits) && all_are_images() &&
           move_axis(old_.get_int("axis", rank_));
  }

  bool pool() {
    const Shape& kernel = old_.get_ints("kernel_shape");
    const auto is_small = [](int64_t size) { return size >= 1 && size <= kMostPoolTaps; };
    form_.node = internal(old_, "ChannelsLast" + old_.op_type);
    return old_.outputs.size() == 1 && kernel.size() == rank_ - 2 &&
           std::ranges::all_of(kernel, is_small) && is_small(kernel.product());
  }

  bool global_pool() {
    form_.node.op_type = old_.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean";
    form_.node.opset = 13;
    form_.node.set_ints("axes", axis_range(1, rank_ - 1));
    return true;
  }

  bool reduction() {
    Shape axes = graph_.argument(old_, "axes", 1);
    if (!move(axes)) return false;
    if (old_.input(1) == kOmitted) {
      form_.node.set_ints("axes", axes);
    } else {
      form_.node.inputs[1] = graph_.add_constant(Tensor::from_ints(axes));
    }
    form_.makes_images = old_.get_int("keepdims", 1);
    // Without the channels, or without all the spatial axes, the rest are in their old order.
    const auto is_reduced = [&](int64_t axis) { return axes.contains(axis); };
    return form_.makes_images || is_reduced(rank_ - 1) ||
           std::ranges::all_of(axis_range(1, rank_ - 1), is_reduced);
  }

  bool resize() {
    if (old_.opset < 11) return reorder(1, 1);
    if (!old_.has("axes")) return reorder(1, 2) && reorder(2, 1) && reorder(3, 1);
    Shape axes = old_.get_ints("axes");
    if (!move(axes)) return false;
    form_.node.set_ints("axes", axes);
    return true;
  }

  // False if there are none, or if one is out of range.
  bool move(Shape& axes) const {
    for (int64_t& axis : axes) {
      if (axis < -rank_ || axis >= rank_) return false;
      axis = to_first_order(rank_)[(axis + rank_) % rank_];
    }
    return !axes.empty();
  }

  bool move_axis(int64_t axis) {
    Shape axes{axis};
    if (!move(axes)) return false;
    form_.node.set_int("axis", axes[0]);
    return true;
  }

  bool move_axes(int input) {
    Shape axes = graph_.argument(old_, "axes", input);
    if (!move(axes)) return false;
    form_.node.inputs[input] = graph_.add_constant(Tensor::from_ints(axes));
    return true;
  }

  // An input that is `lists` lists, each with an entry for every axis. It need not be a constant.
  bool reorder(int input, int64_t lists) {
    const ValueId id = old_.input(input);
    if (id == kOmitted || graph_.dim(id, 0) == 0) return true;
    if (graph_.rank(id) != 1 || graph_.dim(id, 0) != lists * rank_) return false;
    Shape order;
    for (int64_t list = 0; list < lists; ++list) {
      for (int64_t axis : to_last_order(rank_)) order.push_back(list * rank_ + axis);
    }
    const ValueId indices = graph_.add_constant(Tensor::from_ints(order));
    form_.node.inputs[input] = graph_.add_value(graph_.type(id));
    graph_.add(make_node("Gather", 13, {id, indices}, {form_.node.inputs[input]}), old_);
    return true;
  }

  GraphEditor& graph_;
  const Node& old_;
  const int64_t rank_;
  ChannelsLastForm form_;
};

}  // namespace

Form convolution_form(const GraphEditor& graph, const Node& node) {
  const bool is_conv = node.is("Conv") || node.is("Conv", kInternalDomain) ||
                       (node.is("FusedConv", "com.microsoft") &&
                        (node.input(kConvAddend) == kOmitted ||
                         graph.same_shape(node.input(kConvAddend), node.output(0))));
  if (!is_conv && !node.is("ConvTranspose")) return {};
  const Tensor w = graph.constant(node.input(1));
  if (w.dtype() != DType::Float || graph.element_type(node.input(0)) != DType::Float ||
      w.size() == 0 || (w.rank() != 3 && w.rank() != 4) ||
      (graph.rank(node.input(0)) >= 0 && graph.rank(node.input(0)) != w.rank())) {
    return {};
  }
  return is_conv ? conv_form(graph, node, w.shape()) : conv_transpose_form(graph, node, w.shape());
}

Form following_form(GraphEditor& graph, const Node& node, int64_t rank) {
  return Follower(graph, node, rank).form();
}

}  // namespace onnx_light
