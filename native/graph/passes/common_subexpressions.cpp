// Merges nodes that apply the same operator to the same values.
#include <unordered_map>

#include "graph/pass.h"

namespace onnx_light {
namespace {

// Exporters give every node its own copy of an axis or a scalar, so these count by content.
constexpr int64_t kLargestComparedConstant = 256;

class Signature {
 public:
  // False if the node must stay apart from every other.
  bool describe(const GraphEditor& graph, const Node& node) {
    text.clear();
    add(node.domain), add(node.op_type), add(node.opset), add(node.inputs.size());
    for (ValueId id : node.inputs) {
      if (!add(graph.constant(id))) add(id);
    }
    add(node.outputs.size());
    for (ValueId id : node.outputs) add(id == kOmitted);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind == Attribute::Kind::Graph) return false;
      if (attribute.ints.size() > kLargestComparedConstant) return false;
      add(attribute.name), add(static_cast<int>(attribute.kind)), add(attribute.ints);
      add(attribute.floats.data(), attribute.floats.size() * sizeof(float));
      add(attribute.strings.size());
      for (const std::string& string : attribute.strings) add(string);
      if (attribute.tensor.defined() && !add(attribute.tensor)) return false;
    }
    return true;
  }

  std::string text;

 private:
  void add(int64_t number) { text.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(const void* data, int64_t bytes) {
    add(bytes);
    if (bytes > 0) text.append(static_cast<const char*>(data), bytes);
  }
  void add(const std::string& string) { add(string.data(), string.size()); }
  void add(const Shape& list) { add(list.data(), list.size() * sizeof(int64_t)); }
  bool add(const Tensor& tensor) {
    const bool is_compared = tensor.defined() && tensor.dtype() != DType::String &&
                             tensor.bytes() <= kLargestComparedConstant;
    add(is_compared ? static_cast<int>(tensor.dtype()) : 0);
    if (is_compared) add(tensor.shape()), add(tensor.raw(), tensor.bytes());
    return is_compared;
  }
};

bool may_merge(const GraphEditor& graph, const Node& node) {
  // Each group of a quantised model needs a DequantizeLinear of its own.
  if (node.op_type == "DequantizeLinear" && graph.stage() <= Stage::Quantize) return false;
  const KernelDef* kernel = find_kernel({node.domain, node.op_type}, node.opset);
  return kernel && !kernel->is_random;
}

void merge_equal_nodes(GraphEditor& graph) {
  std::unordered_map<std::string, const Node*> seen;
  Signature signature;
  for (Node* node : graph.nodes()) {
    if (!signature.describe(graph, *node)) continue;
    const auto [earlier, is_first] = seen.try_emplace(signature.text, node);
    if (is_first || !may_merge(graph, *node)) continue;
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      graph.replace_uses(node->outputs[i], earlier->second->outputs[i]);
    }
    graph.remove(*node);
  }
}

OL_REGISTER_PASS("common_subexpressions", Stage::Simplify, merge_equal_nodes);

}  // namespace
}  // namespace onnx_light
