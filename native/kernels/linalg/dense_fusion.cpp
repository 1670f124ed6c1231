// Folds the rest of a dense layer into its product: the bias, and then an activation or a residual
// sum, also from behind a Reshape. Each saves a pass over the result.
#include "graph/pass.h"
#include "kernels/elementwise/activation_fusion.h"
#include "kernels/elementwise/scaling.h"
#include "kernels/linalg/dense.h"

namespace onnx_light {
namespace {

using namespace dense;

class DenseLayer {
 public:
  DenseLayer(GraphEditor& graph, Node& product, int64_t columns)
      : graph_(graph), product_(product), columns_(columns) {}

  void fuse() {
    if (product_.input(kBias) != kOmitted && !is_bias(product_.input(kBias), product_.output(0)))
      return;
    Node* next = graph_.sole_consumer(product_.output(0));
    if (next && next->is("Add") &&
        takes_bias(other_input(*next, product_.output(0)), product_.output(0))) {
      take(*next);
      next = graph_.sole_consumer(product_.output(0));
    }
    ValueId x = product_.output(0);
    Node* view = next && next->is("Reshape") && next->input(0) == x && next->inputs.size() == 2
                     ? next
                     : nullptr;
    if (view) next = graph_.sole_consumer(x = view->output(0));
    if (!next) return;

    if (const ActivationCall call = activation_of(*next)) {
      const bool has_bias = next->input(1) != kOmitted;
      if (next->input(0) != x || (has_bias && (view || !takes_bias(next->input(1), x)))) return;
      call.write_to(product_);
    } else if (next->is("Add")) {
      graph_.set_input(product_, kResidual, other_input(*next, x));
    } else {
      return;
    }
    if (view) {
      graph_.set_input(product_, kShape, view->input(1));
      product_.set_int("allowzero", view->get_int("allowzero", 0));
      take(*view);
    }
    take(*next);
  }

 private:
  bool is_bias(ValueId id, ValueId sum) const {
    const Tensor bias = graph_.constant(id);
    return bias.dtype() == graph_.element_type(product_.input(kB)) && bias.rank() > 0 &&
           bias.size() == columns_ && bias.dim(-1) == columns_ &&
           (bias.rank() == 1 || bias.rank() <= graph_.rank(sum));
  }

  bool takes_bias(ValueId id, ValueId sum) {
    if (product_.input(kBias) != kOmitted || !is_bias(id, sum)) return false;
    graph_.set_input(product_, kBias, id);
    return true;
  }

  void take(Node& next) {
    product_.domain = kInternalDomain, product_.opset = 1;
    graph_.absorb(product_, next);
  }

  GraphEditor& graph_;
  Node& product_;
  const int64_t columns_;
};

void fuse_dense_layers(GraphEditor& graph) {
  for (Node* node : graph.nodes()) {
    const bool is_gemm = node->is("Gemm") && node->inputs.size() <= 3 &&
                         graph.rank(node->input(kA)) == 2 && !node->get_int("transA", 0) &&
                         node->get_float("beta", 1) == 1;
    if (!is_gemm && !(node->is("MatMul") && node->inputs.size() == 2 && node->attributes.empty()))
      continue;
    const Tensor weights = graph.constant(node->input(kB));
    if (!kFusedFloats.contains(weights.dtype()) || weights.rank() != 2) continue;
    DenseLayer(graph, *node, weights.dim(!node->get_int("transB", 0))).fuse();
  }
}

OL_REGISTER_PASS("dense_epilogue", Stage::Fuse, fuse_dense_layers);

}  // namespace
}  // namespace onnx_light
