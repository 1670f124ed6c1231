// Makes INT8 activations UINT8, 128 higher, where only DequantizeLinear reads them. Products take
// their left operand unsigned, and would otherwise copy it on every run.
#include <algorithm>

#include "kernels/quantization/passes/codes_in_graph.h"

namespace onnx_light {
namespace {

Node with_unsigned_codes(GraphEditor& graph, const Codes& codes, ValueId input) {
  const Tensor zero = Tensor::scalar(DType::UInt8, codes.zeros.to_int() + 128);
  return make_node(codes.node->op_type, 13,
                   {input, graph.add_constant(codes.scales), graph.add_constant(zero)});
}

void make_activations_unsigned(GraphEditor& graph) {
  for (Node* node : graph.nodes()) {
    const auto codes = is_quantize(node) ? Codes::of(graph, node) : std::nullopt;
    if (!codes || !codes->is_per_tensor() || codes->zeros.dtype() != DType::Int8) continue;
    std::vector<Codes> readers;
    for (Node* reader : graph.consumers(codes->value)) {
      const auto read = Codes::of(graph, reader);
      if (read && read->value == codes->value && read->is_per_tensor()) readers.push_back(*read);
    }
    if (readers.empty() || std::ssize(readers) != graph.use_count(codes->value)) continue;
    StaticType type = graph.type(codes->value);
    type.element_type = DType::UInt8;
    Node quantize = with_unsigned_codes(graph, *codes, node->input(0));
    quantize.outputs = {graph.add_value(type)};
    for (const Codes& read : readers) {
      graph.replace({read.node}, with_unsigned_codes(graph, read, quantize.outputs[0]));
    }
    graph.replace({node}, std::move(quantize));
  }
}

OL_REGISTER_PASS("qdq_activations", Stage::Quantize, make_activations_unsigned);

}  // namespace
}  // namespace onnx_light
