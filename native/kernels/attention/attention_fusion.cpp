// Recognises MatMul, Softmax and MatMul, with whatever scales, caps and masks the scores between
// them, so that the scores never leave the cache.
#include <algorithm>

#include "graph/pass.h"
#include "kernels/attention/fused_attention.h"
#include "kernels/elementwise/scaling.h"

namespace onnx_light {
namespace {

using namespace fused_attention;

// Below this, adding a score changes nothing, so it is all one whether a mask adds or replaces.
constexpr double kAbsorbing = -1e30;
constexpr size_t kMostMasks = 3;

bool is_known(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size > 0; });
}

Shape last_two(const Shape& shape) { return shape.slice(shape.size() - 2, shape.size()); }

bool is_product(const Node& node) {
  return node.is("MatMul") || (node.is("FusedMatMul", "com.microsoft") &&
                               !node.get_int("transBatchA", 0) && !node.get_int("transBatchB", 0));
}

// An Add or a Where, and which of its inputs is the scores.
struct Masking {
  Node* node;
  int scores;
};

// The nodes from the second product back to the first.
class Chain {
 public:
  Chain(GraphEditor& graph, Node& last) : graph_(graph), last_(last), nodes_{&last} {}

  void fuse() {
    if (!kFusedFloats.contains(graph_.element_type(last_.input(1))) || !follow_weights()) return;
    const ValueId q = first_->input(0), k = first_->input(1), v = last_.input(1);
    // Constant operands are a dense layer's, which packs them.
    if (graph_.constant(k).defined() || graph_.constant(v).defined()) return;
    if (graph_.element_type(q) != graph_.element_type(v) || !masks_combine() || !find_batch())
      return;

    Node fused = make_internal_node("Attention", {lifted(q), lifted(k), lifted(v), mask()});
    const Shape plain{0, 1, 2, 3}, turned{0, 1, 3, 2};
    fused.set_ints(kAxes[kQ], first_->get_int("transA", 0) ? turned : plain);
    fused.set_ints(kAxes[kK], first_->get_int("transB", 0) ? plain : turned);
    fused.set_ints(kAxes[kV], plain);
    fused.set_ints(kPermutation, plain);
    fused.set_float(kScale, scale_);
    fused.set_float(kSoftcap, softcap_);
    fused.set_int(kDropsNan, drops_nan_);
    if (fill_) fused.set_float(kReplacing, *fill_);
    const Shape result = shape(last_.output(0));
    if (!batch_.empty()) {
      fused.outputs = {graph_.add_value()};
      graph_.add(reshape(fused.outputs[0], result, last_.output(0)), last_);
    }
    std::ranges::reverse(nodes_);
    graph_.replace(nodes_, std::move(fused));
  }

 private:
  const Shape& shape(ValueId id) const { return graph_.type(id).shape; }

  // The node that makes `id` for the chain alone, past casts and changes of the batch axes.
  Node* source(ValueId id, int uses = 1) {
    for (Node* node; graph_.use_count(id) == uses && (node = graph_.producer(id)); uses = 1) {
      nodes_.push_back(node);
      const ValueId x = node->input(0);
      if (node->is("Reshape") && graph_.rank(x) >= 2 && graph_.rank(id) >= 2 &&
          is_known(shape(x)) && last_two(shape(x)) == last_two(shape(id))) {
        reshapes_ = true;
      } else if (!node->is("Cast") || !kFusedFloats.contains(graph_.element_type(x)) ||
                 !kFusedFloats.contains(graph_.element_type(id))) {
        return node;
      }
      id = x;
    }
    return nullptr;
  }

  bool follow_weights() {
    static const Pattern guard("Where(IsNaN(p), 0, p)");
    Node* node = source(last_.input(0));
    if (const Match match = node ? guard.match(graph_, *node) : Match()) {
      drops_nan_ = true;
      nodes_.push_back(match.nodes[0]);
      node = source(match["p"], 2);
    }
    if (!node || !node->is("Softmax")) return false;
    const int64_t axis = node->get_int("axis", node->opset < 13 ? 1 : -1);
    return (axis == -1 || axis == graph_.rank(node->input(0)) - 1) && follow_masks(node->input(0));
  }

  bool follow_masks(ValueId id) {
    const size_t count = nodes_.size();
    const bool reshaped = reshapes_;
    if (Node* node = source(id); node && (node->is("Add") || node->is("Where"))) {
      for (int side = node->is("Where"); side < 2 + node->is("Where") && masks_.size() < kMostMasks;
           ++side) {
        masks_.push_back({node, side});
        if (follow_masks(node->input(side))) return true;
        masks_.pop_back();
      }
    } else if (follow_scales(node)) {
      return true;
    }
    nodes_.resize(count), reshapes_ = reshaped;
    return false;
  }

  bool follow_scales(Node* node) {
    scale_ = 1, softcap_ = 0;
    while (node && !is_product(*node)) {
      if (const auto scaling = scaling_of(graph_, node)) {
        scale_ *= scaling->factor;
        node = source(scaling->x);
      } else if (node->is("Tanh") && softcap_ == 0 && scale_ > 0) {
        softcap_ = scale_;  // c tanh(s x) is c tanh(c s x / c).
        node = source(node->input(0));
      } else {
        return false;
      }
    }
    if (node) scale_ *= node->get_float("alpha", 1);
    return (first_ = node) && __builtin_isnormal(float(scale_));
  }

  // The added mask, or the value that Where gives in place of a score.
  static ValueId other(const Masking& m) {
    return m.node->input((m.node->is("Add") ? 1 : 3) - m.scores);
  }

  bool masks_combine() {
    for (const Masking& m : masks_) {
      const ValueId id = other(m), scores = m.node->input(m.scores);
      if (graph_.element_type(id) != graph_.element_type(other(masks_[0]))) return false;
      if (m.node->is("Add")) continue;
      const auto fill = scalar_constant(graph_, id, scores);
      if (!fill || !(*fill < (masks_.size() > 1 ? kAbsorbing : 0))) return false;
      fill_ = std::max(*fill, fill_.value_or(*fill));
    }
    return true;
  }

  // Unless all has rank 4, the sizes must be known, and `batch_` gets two axes to put before them.
  bool find_batch() {
    const ValueId operands[] = {first_->input(0), first_->input(1), last_.input(1)};
    const auto has_rank_4 = [&](ValueId id) { return graph_.rank(id) == 4; };
    if (!reshapes_ && has_rank_4(last_.input(0)) && std::ranges::all_of(operands, has_rank_4))
      return true;

    const auto is_plain = [&](ValueId id) { return graph_.rank(id) >= 2 && is_known(shape(id)); };
    const auto leading = [&](ValueId id) { return shape(id).slice(0, graph_.rank(id) - 2); };
    const ValueId scores = first_->output(0), weights = last_.input(0);
    if (!is_plain(scores) || !is_plain(weights) || !std::ranges::all_of(operands, is_plain) ||
        !is_plain(last_.output(0)) || shape(scores).product() != shape(weights).product() ||
        leading(operands[0]) != leading(scores) || leading(operands[1]) != leading(scores) ||
        leading(operands[2]) != leading(weights)) {
      return false;
    }
    batch_ = {1, leading(scores).product()};
    // The heads may have been merged into the batch just for the products.
    const Node* view = graph_.producer(operands[2]);
    if (view && view->is("Reshape") && has_rank_4(view->input(0)) && is_plain(view->input(0)) &&
        last_two(shape(view->input(0))) == last_two(shape(operands[2]))) {
      batch_ = leading(view->input(0));
    }
    for (const Masking& m : masks_) {
      if (has_rank_4(m.node->output(0))) batch_ = leading(m.node->output(0));
    }
    return is_known(batch_) && std::ranges::all_of(masks_, [&](const Masking& m) {
             const ValueId id = pattern_of(m), sum = m.node->output(0);
             if (graph_.rank(id) < 0 || !is_known(shape(id)) || !is_plain(sum)) return false;
             const bool broadcasts = graph_.rank(id) <= 2 || leading(sum) == batch_;
             return broadcasts || (graph_.rank(id) <= 4 && leading(id).product() == 1) ||
                    leading(id) == leading(sum);
           });
  }

  static ValueId pattern_of(const Masking& m) {
    return m.node->is("Add") ? other(m) : m.node->input(0);
  }

  Node reshape(ValueId x, const Shape& target, ValueId output) {
    return make_node("Reshape", 13, {x, graph_.add_constant(Tensor::from_ints(target))}, {output});
  }

  // With `batch_` for its leading axes, if it has as many matrices.
  ValueId lifted(ValueId id) {
    const Shape& from = shape(id);
    if (batch_.empty() || from.size() < 2 || from.product(0, from.size() - 2) != batch_.product())
      return id;
    Shape target = batch_;
    target.append(last_two(from));
    return graph_.add(reshape(id, target, graph_.add_value()), last_).output(0);
  }

  // What the masks make of scores that are zero.
  ValueId mask() {
    ValueId result = kOmitted;
    for (auto m = masks_.rbegin(); m != masks_.rend(); ++m) {
      const ValueId pattern = lifted(pattern_of(*m));
      std::vector<ValueId> inputs{pattern, result};
      if (m->node->is("Where")) {
        const Tensor fill = graph_.constant(other(*m)).reshaped({});
        inputs.resize(3);
        inputs[m->scores] =
            result != kOmitted ? result : graph_.add_constant(Tensor::scalar(fill.dtype(), 0));
        inputs[3 - m->scores] = graph_.add_constant(fill);
      } else if (result == kOmitted) {
        result = pattern;
        continue;
      }
      result = graph_.add_value();
      graph_.add(make_node(m->node->op_type, m->node->opset, inputs, {result}), *m->node);
    }
    return result;
  }

  GraphEditor& graph_;
  Node &last_, *first_ = nullptr;
  std::vector<Node*> nodes_;
  std::vector<Masking> masks_;  // The one that applies last comes first.
  double scale_ = 1, softcap_ = 0;
  std::optional<double> fill_;
  bool drops_nan_ = false, reshapes_ = false;
  Shape batch_;
};

void fuse_attention(GraphEditor& graph) {
  for (Node* node : graph.nodes("MatMul")) {
    if (node->is("MatMul")) Chain(graph, *node).fuse();
  }
}

OL_REGISTER_PASS("attention", Stage::Recognize, fuse_attention);

}  // namespace
}  // namespace onnx_light
