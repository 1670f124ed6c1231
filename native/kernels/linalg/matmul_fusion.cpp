// Folds the rest of a dense layer into its MatMul: the bias, and then Gelu or a residual sum. Each
// saves passes over the result; Gelu as exporters spell it out saves five.
#include "core/graph.h"
#include "core/kernel.h"
#include "kernels/linalg/matmul.h"

namespace onnx_light {
namespace {

constexpr int kPassOrder = 30;
constexpr float kRootOfTwo = 1.41421356f;

bool is(const Node* node, std::string_view op_type, size_t inputs) {
  return node && node->op_type == op_type && node->domain.empty() &&
         node->inputs.size() == inputs && node->outputs.size() == 1 && node->outputs[0] != kOmitted;
}

class DenseLayer {
 public:
  DenseLayer(GraphEditor& graph, Node& matmul) : graph_(graph), matmul_(&matmul) {}

  void fuse(int64_t columns) {
    if (Node* add = next("Add", result())) {
      const Tensor bias = graph_.constant(beside(*add, result()));
      if (bias.dtype() == DType::Float && bias.shape() == Shape{columns})
        absorb_sum(*add, kFusedBias);
    }
    if (fuse_gelu()) return matmul_->set_int(kFusedGelu, 1);
    if (Node* add = next("Add", result())) absorb_sum(*add, kFusedResidual);
  }

 private:
  ValueId result() const { return matmul_->outputs[0]; }
  static ValueId beside(const Node& node, ValueId known) {
    return node.inputs[node.inputs[0] == known];
  }

  Node* next(std::string_view op_type, ValueId value, size_t inputs = 2) {
    Node* node = graph_.sole_consumer(value);
    return is(node, op_type, inputs) ? node : nullptr;
  }

  bool is_scalar(ValueId id, float wanted) const {
    const Tensor value = graph_.constant(id);
    return value.dtype() == DType::Float && value.size() == 1 && value.rank() <= 1 &&
           __builtin_fabs(value.to_double() - wanted) <= 1e-7 * wanted;
  }

  // The node that applies `op_type` to this value and that scalar, if nothing else reads the value.
  Node* next_with(std::string_view op_type, ValueId value, float scalar) {
    Node* node = next(op_type, value);
    return node && is_scalar(beside(*node, value), scalar) ? node : nullptr;
  }

  // The MatMul takes the place of `last`, where all that either reads has been made.
  void absorb(Node& last) {
    Node fused = std::move(*matmul_);
    *matmul_ = Node();
    fused.outputs = last.outputs;
    graph_.remove(last);
    *(matmul_ = &last) = std::move(fused);
  }

  void absorb_sum(Node& add, int input) {
    graph_.set_input(*matmul_, input, beside(add, result()));
    absorb(add);
  }

  Node* division_by_root_of_two() {
    for (Node& node : graph_.nodes()) {
      if (is(&node, "Div", 2) && node.inputs[0] == result() &&
          is_scalar(node.inputs[1], kRootOfTwo))
        return &node;
    }
    return nullptr;
  }

  // Gelu, or x * (erf(x / sqrt 2) + 1) * 0.5.
  bool fuse_gelu() {
    if (Node* gelu = next("Gelu", result(), 1);
        gelu && gelu->get_string("approximate", "none") == "none") {
      absorb(*gelu);
      return true;
    }
    Node* scaled = graph_.use_count(result()) == 2 ? division_by_root_of_two() : nullptr;
    Node* erf = scaled ? next("Erf", scaled->outputs[0], 1) : nullptr;
    Node* gate = erf ? next_with("Add", erf->outputs[0], 1) : nullptr;
    Node* gated = gate ? next("Mul", gate->outputs[0]) : nullptr;
    if (!gated || beside(*gated, gate->outputs[0]) != result()) return false;
    Node* halved = next_with("Mul", gated->outputs[0], 0.5f);
    if (!halved) return false;
    for (Node* node : {scaled, erf, gate, gated}) graph_.remove(*node);
    absorb(*halved);
    return true;
  }

  GraphEditor& graph_;
  Node* matmul_;
};

void fuse_dense_layers(GraphEditor& graph) {
  // Backwards, so that a node which has moved is not met again.
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is(&*node, "MatMul", 2)) continue;
    const Tensor weights = graph.constant(node->inputs[1]);
    if (weights.dtype() == DType::Float && weights.rank() == 2)
      DenseLayer(graph, *node).fuse(weights.dim(1));
  }
}

OL_REGISTER_PASS(kPassOrder, fuse_dense_layers);

}  // namespace
}  // namespace onnx_light
