// An operator between DequantizeLinear and QuantizeLinear becomes one that works on the codes. A
// product does so even if no QuantizeLinear follows.
#include <algorithm>
#include <cmath>

#include "kernels/quantization/passes/codes_in_graph.h"
#include "kernels/quantization/quantized_conv.h"

namespace onnx_light {
namespace {

constexpr float kInfinity = __builtin_inff();

class Group {
 public:
  Group(GraphEditor& graph, Node& node) : graph_(graph), node_(node) {}

  void fuse() {
    const auto x = Codes::behind(graph_, node_.input(0));
    if (!x || !x->is_per_tensor() || !node_.domain.empty() || node_.outputs.size() != 1) return;
    find_result();
    if (node_.is("Conv")) return convolution(*x);
    if (node_.is("MatMul")) return matmul(*x);
    if (node_.is("Gemm")) return gemm(*x);
    if (!y_ || y_->zeros.dtype() != x->zeros.dtype()) return;
    if (is_one_of(node_, {"Add", "Mul"})) return arithmetic(*x);
    if (clamp_) return;
    if (node_.is("Concat")) return concat();
    if (is_one_of(node_, {"AveragePool", "GlobalAveragePool", "ReduceMean", "Softmax"})) {
      return unary(*x);
    }
    if (x->has_steps_of(*y_)) move_codes(*x);
  }

 private:
  // The QuantizeLinear that follows, if any, and a Relu or a Clip on the way there.
  void find_result() {
    Node *next = graph_.sole_consumer(node_.output(0)), *clamp = nullptr;
    ValueId real = node_.output(0);
    if (next && next->input(0) == real && read_bounds(*next)) {
      clamp = next, real = next->output(0), next = graph_.sole_consumer(real);
    }
    if (is_quantize(next) && next->input(0) == real) y_ = Codes::of(graph_, next);
    if (y_ && !y_->is_per_tensor()) y_.reset();
    if (y_) clamp_ = clamp;
  }

  bool read_bounds(const Node& node) {
    if (node.is("Relu")) return minimum_ = 0, true;
    if (!node.is("Clip")) return false;
    const auto bound = [&](const char* attribute, int input, float fallback) -> float {
      if (node.input(input) == kOmitted) return node.get_float(attribute, fallback);
      const Tensor value = graph_.constant(node.input(input));
      return value.dtype() == DType::Float && value.size() == 1 ? value.to_double() : NAN;
    };
    minimum_ = bound("min", 1, -kInfinity), maximum_ = bound("max", 2, kInfinity);
    return minimum_ <= maximum_;
  }

  void replace_with(Node fused, bool keeps_attributes = true) {
    std::vector<Node*> old;
    for (ValueId id : node_.inputs) {
      if (is_dequantize(graph_.producer(id))) old.push_back(graph_.producer(id));
    }
    old.insert(old.end(), {&node_, clamp_, y_ ? y_->node : nullptr});
    if (keeps_attributes) {
      fused.attributes.insert(fused.attributes.end(), node_.attributes.begin(),
                              node_.attributes.end());
    }
    Node& added = graph_.replace(old, std::move(fused));
    if (!clamp_) return;
    added.set_float(kCodesMinimum, minimum_), added.set_float(kCodesMaximum, maximum_);
    graph_.keep_from_plugins(added);
  }

  std::vector<ValueId> inputs_of(const Codes& a, const Codes& b) {
    std::vector<ValueId> inputs;
    a.append_all(graph_, inputs), b.append_all(graph_, inputs);
    return inputs;
  }

  std::optional<Codes> constant_weights(int64_t axis) const {
    const auto w = Codes::behind(graph_, node_.input(1));
    const bool fits = w && graph_.constant(w->value).size() > 0 && sums_fit(*w, axis) &&
                      w->varies_only_along(graph_, axis);
    return fits ? w : std::nullopt;
  }

  // Whether the sums surely stay within 32 bits, where the floats that they replace cannot wrap.
  bool sums_fit(const Codes& w, int64_t axis) const {
    const Tensor values = graph_.constant(w.value);
    return values.rank() >= 2 && values.size() / values.dim(axis) <= kLongestSum;
  }

  // A bias stays real: quantisers let its integers come so near the limit that a sum could wrap.
  void convolution(const Codes& x) {
    const auto w = constant_weights(0);
    if (!w) return;
    std::vector<ValueId> inputs = inputs_of(x, *w);
    if (y_) y_->append_steps(graph_, inputs);
    inputs.resize(qlinear_conv::kBias, kOmitted);
    inputs.push_back(node_.input(2));
    replace_with(make_internal_node("QLinearConv", inputs));
  }

  void matmul(const Codes& a) {
    const auto b = Codes::behind(graph_, node_.input(1));
    if (!b || std::max(graph_.dim(a.value, -1), graph_.dim(b->value, -2)) > kLongestSum ||
        !(b->is_per_tensor() || (graph_.rank(b->value) == 2 && b->varies_only_along(graph_, 1)))) {
      return;
    }
    std::vector<ValueId> in = inputs_of(a, *b);
    if (!y_) {
      return replace_with(
          make_contrib_node("MatMulIntegerToFloat", {in[0], in[3], in[1], in[4], in[2], in[5]}));
    }
    y_->append_steps(graph_, in);
    replace_with(make_node("QLinearMatMul", 21, in));
  }

  void gemm(const Codes& a) {
    const int64_t axis = !node_.get_int("transB", 0);
    const auto b = constant_weights(axis);
    const ValueId bias = node_.input(2);
    if (!b || node_.get_float("beta", 1) != 1 || graph_.rank(a.value) != 2 ||
        (bias != kOmitted &&
         (graph_.rank(bias) != 1 || graph_.dim(bias, 0) != graph_.dim(b->value, axis)))) {
      return;
    }
    std::vector<ValueId> inputs = inputs_of(a, *b);
    inputs.push_back(bias);
    if (y_) y_->append_steps(graph_, inputs);
    replace_with(make_internal_node("QGemm", inputs));
  }

  void arithmetic(const Codes& a) {
    const auto b = Codes::behind(graph_, node_.input(1));
    if (!b || !b->is_per_tensor() || node_.opset < 7) return;
    std::vector<ValueId> inputs = inputs_of(a, *b);
    y_->append_steps(graph_, inputs);
    replace_with(make_contrib_node("QLinear" + node_.op_type, inputs));
  }

  void concat() {
    std::vector<Codes> parts;
    for (ValueId id : node_.inputs) {
      const auto part = Codes::behind(graph_, id);
      if (!part || !part->is_per_tensor()) return;
      parts.push_back(*part);
    }
    std::vector<ValueId> inputs;
    y_->append_steps(graph_, inputs);
    for (const Codes& part : parts) part.append_all(graph_, inputs);
    replace_with(make_contrib_node("QLinearConcat", inputs));
  }

  // Exporters write a global pool as a mean.
  bool is_mean_of_each_plane(int64_t rank) const {
    const Shape axes = graph_.argument(node_, "axes", 1);
    for (int64_t axis = 2; axis < rank; ++axis) {
      if (!axes.contains(axis) && !axes.contains(axis - rank)) return false;
    }
    return rank > 3 && axes.size() == rank - 2 && node_.get_int("keepdims", 1);
  }

  void unary(const Codes& x) {
    const bool is_mean = node_.is("ReduceMean");
    if (is_mean && !is_mean_of_each_plane(graph_.rank(x.value))) return;
    // AveragePool then counts what ceil_mode adds, and QLinearAveragePool does not.
    if (node_.get_int("ceil_mode", 0) && node_.get_int("count_include_pad", 0)) return;
    std::vector<ValueId> inputs;
    x.append_all(graph_, inputs), y_->append_steps(graph_, inputs);
    Node fused =
        make_contrib_node("QLinear" + (is_mean ? "GlobalAveragePool" : node_.op_type), inputs);
    if (node_.is("Softmax")) {
      fused.set_int("opset", node_.opset);
      fused.set_int("axis", node_.get_int("axis", node_.opset < 13 ? 1 : -1));
    }
    replace_with(std::move(fused), node_.is("AveragePool"));
  }

  // Operators that only pick or rearrange elements.
  void move_codes(const Codes& x) {
    Node moved = make_node(node_.op_type, node_.opset, node_.inputs);
    moved.inputs[0] = x.value;
    if (node_.is("Pad")) {
      const Tensor value = graph_.constant(node_.input(2));
      const bool is_zero = value.size() == 1 && value.dtype() == DType::Float && !value.to_double();
      if (node_.opset < 11 || (node_.input(2) != kOmitted && !is_zero)) return;
      moved.inputs.resize(std::max<size_t>(3, moved.inputs.size()), kOmitted);
      moved.inputs[2] = graph_.add_constant(x.zeros);
    } else if (node_.is("Resize")) {
      if (node_.get_string("mode", "nearest") != "nearest" ||
          node_.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
        return;
      }
    } else if (!is_one_of(node_, {"MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze",
                                  "Unsqueeze", "Gather", "Slice", "Expand", "DepthToSpace"})) {
      return;
    }
    replace_with(std::move(moved));
  }

  static constexpr int64_t kLongestSum = (int64_t{1} << 31) / (255 * 255);

  GraphEditor& graph_;
  Node& node_;
  Node* clamp_ = nullptr;
  float minimum_ = -kInfinity, maximum_ = kInfinity;
  std::optional<Codes> y_;
};

void fuse_groups(GraphEditor& graph) {
  for (Node* node : graph.nodes()) Group(graph, *node).fuse();
}

OL_REGISTER_PASS("qdq_groups", Stage::Quantize, fuse_groups);

}  // namespace
}  // namespace onnx_light
