// Keeps FLOAT between the nodes that compute on FLOAT16. Each works in FLOAT anyway, so this spares
// two conversions and a rounding. The model's own casts to FLOAT16 still round.
#include <algorithm>
#include <unordered_map>

#include "graph/pass.h"
#include "kernels/linalg/operands.h"

namespace onnx_light {
namespace {

bool is_matrix_product(const Node& node) {
  return is_one_of(node, {"Gemm", "MatMul"}) ||
         is_one_of(node, {"Gemm", "MatMul"}, kInternalDomain);
}

bool computes(const Node& node) {
  return is_matrix_product(node) ||
         is_one_of(node, {"Attention", "RotateHalf", "SwiGLU"}, kInternalDomain) ||
         is_one_of(node, {"Add",
                          "Div",
                          "Erf",
                          "Exp",
                          "Gelu",
                          "HardSigmoid",
                          "HardSwish",
                          "LayerNormalization",
                          "Log",
                          "LogSoftmax",
                          "Mul",
                          "Pow",
                          "RMSNormalization",
                          "Reciprocal",
                          "ReduceMean",
                          "ReduceSum",
                          "Sigmoid",
                          "SimplifiedLayerNormalization",
                          "Softmax",
                          "Sqrt",
                          "Sub",
                          "SwiGLU",
                          "Swish",
                          "Tanh"}) ||
         is_one_of(node,
                   {"Attention", "BiasGelu", "FastGelu", "Gelu", "MultiHeadAttention", "QuickGelu",
                    "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"},
                   "com.microsoft");
}

bool rearranges(const Node& node) {
  return is_one_of(node, {"Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
}

// Exact in either type, so these follow their inputs.
bool passes_on(const Node& node) {
  return rearranges(node) || is_one_of(node, {"Neg", "Relu", "Slice", "Split", "Where"});
}

class Widener {
 public:
  explicit Widener(GraphEditor& graph) : graph_(graph) {}

  void run() {
    for (Node* node : graph_.nodes()) {
      const bool reads_wide =
          std::ranges::any_of(node->inputs, [&](ValueId id) { return made_.contains(id); });
      if (reads_wide && node->is("Cast") && graph_.element_type(node->output(0)) == DType::Float) {
        graph_.set_input(*node, 0, made_[node->input(0)]);
      } else if (gives_halves(*node) &&
                 (reads_wide ? computes(*node) || passes_on(*node)
                             : computes(*node) && reaches_computing(node->output(0)))) {
        widen(*node);
      }
    }
  }

 private:
  bool is_half(ValueId id) const { return graph_.element_type(id) == DType::Float16; }

  bool gives_halves(const Node& node) const {
    const auto has_type = [&](ValueId id) {
      return id == kOmitted || graph_.element_type(id) != DType::Undefined;
    };
    return is_half(node.output(0)) && std::ranges::all_of(node.inputs, has_type) &&
           std::ranges::all_of(node.outputs,
                               [&](ValueId id) { return id == kOmitted || is_half(id); });
  }

  bool reaches_computing(ValueId id, int steps = 4) const {
    return std::ranges::any_of(graph_.consumers(id), [&](const Node* next) {
      return gives_halves(*next) &&
             (computes(*next) ||
              (steps > 0 && passes_on(*next) && reaches_computing(next->output(0), steps - 1)));
    });
  }

  // Weights that a product packs stay narrow.
  bool is_packed(const Node& node, int input) const {
    const bool multiplies = is_matrix_product(node) || node.is("Attention", "com.microsoft");
    return multiplies && input == 1 &&
           Weights::packs(graph_.constant(node.input(1)), node.get_int("transB", 0));
  }

  void add_cast(ValueId from, DType type, ValueId to, const Node& origin) {
    Node cast = make_node("Cast", 13, {from}, {to});
    cast.set_int("to", static_cast<int>(type));
    graph_.add(std::move(cast), origin);
  }

  void widen(Node& node) {
    Node wide = node;
    for (int i = 0; i < std::ssize(wide.inputs); ++i) {
      ValueId& id = wide.inputs[i];
      if (!is_half(id) || is_packed(node, i)) continue;
      // A cast goes before a rearrangement, which a later pass may still fuse with this node.
      Node* view = graph_.use_count(id) == 1 ? graph_.producer(id) : nullptr;
      if (view && rearranges(*view) && gives_halves(*view)) widen(*view);
      if (made_.contains(id)) {
        id = made_[id];
      } else {
        add_cast(node.inputs[i], DType::Float, id = graph_.add_value(), node);
      }
    }
    for (ValueId& id : wide.outputs) {
      if (id == kOmitted) continue;
      StaticType type = graph_.type(id);
      type.element_type = DType::Float;
      const ValueId narrow = id;
      id = made_[narrow] = graph_.add_value(type);
      add_cast(id, DType::Float16, narrow, node);
    }
    const bool is_mixed = is_half(wide.input(1));
    Node& added = graph_.replace({&node}, std::move(wide));
    if (is_mixed) graph_.keep_from_plugins(added);
  }

  GraphEditor& graph_;
  std::unordered_map<ValueId, ValueId> made_;  // The FLOAT results behind FLOAT16 values.
};

OL_REGISTER_PASS("wide_halves", Stage::Layout, [](GraphEditor& graph) { Widener(graph).run(); });

}  // namespace
}  // namespace onnx_light
