// Folds the rest of a dense layer into its MatMul: the bias, and then Gelu or a residual sum. Each
// saves a pass over the result.
#include "graph/pass.h"
#include "kernels/linalg/matmul.h"

namespace onnx_light {
namespace {

class DenseLayer {
 public:
  DenseLayer(GraphEditor& graph, Node& matmul) : graph_(graph), matmul_(matmul) {}

  void fuse(int64_t columns) {
    if (Node* add = next("Add", 2)) {
      const Tensor bias = graph_.constant(addend(*add));
      if (bias.dtype() == DType::Float && bias.shape() == Shape{columns}) {
        graph_.set_input(matmul_, kFusedBias, addend(*add));
        take(*add);
      }
    }
    if (Node* gelu = next("Gelu", 1); gelu && gelu->get_string("approximate", "none") == "none") {
      matmul_.set_int(kFusedGelu, 1);
      take(*gelu);
    } else if (Node* add = next("Add", 2)) {
      graph_.set_input(matmul_, kFusedResidual, addend(*add));
      take(*add);
    }
  }

 private:
  Node* next(std::string_view op_type, size_t inputs) const {
    Node* node = graph_.sole_consumer(matmul_.output(0));
    return node && node->is(op_type) && node->inputs.size() == inputs ? node : nullptr;
  }

  ValueId addend(const Node& add) const { return add.inputs[add.inputs[0] == matmul_.output(0)]; }

  void take(Node& next) {
    matmul_.domain = kInternalDomain;
    graph_.absorb(matmul_, next);
  }

  GraphEditor& graph_;
  Node& matmul_;
};

void fuse_dense_layers(GraphEditor& graph) {
  for (Node* node : graph.nodes("MatMul")) {
    const Tensor weights = graph.constant(node->input(1));
    if (weights.dtype() == DType::Float && weights.rank() == 2 && node->inputs.size() == 2) {
      DenseLayer(graph, *node).fuse(weights.dim(1));
    }
  }
}

OL_REGISTER_PASS("dense_epilogue", Stage::Fuse, fuse_dense_layers);

}  // namespace
}  // namespace onnx_light
