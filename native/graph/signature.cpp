#include "graph/signature.h"

#include "graph/inference.h"

namespace onnx_light {
namespace {

// Exporters give every node its own copy of an axis or a scalar, so these count by content.
constexpr int64_t kLargestCompared = 256;

struct Writer {
  void add(int64_t number) { text.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(const void* data, int64_t bytes) {
    add(bytes);
    if (bytes > 0) text.append(static_cast<const char*>(data), bytes);
  }
  void add(const std::string& string) { add(string.data(), string.size()); }
  void add(const Shape& list) { add(list.data(), list.size() * sizeof(int64_t)); }
  void add(const StaticType& type) {
    add(static_cast<int>(type.element_type)), add(type.has_shape), add(type.shape);
  }

  bool add_content(const Tensor& tensor) {
    const bool is_compared =
        tensor.defined() && tensor.dtype() != DType::String && tensor.bytes() <= kLargestCompared;
    add(is_compared ? static_cast<int>(tensor.dtype()) : 0);
    if (is_compared) add(tensor.shape()), add(tensor.raw(), tensor.bytes());
    return is_compared;
  }

  bool add(const Attribute& attribute) {
    if (attribute.kind == Attribute::Kind::Graph || attribute.ints.size() > kLargestCompared) {
      return false;
    }
    add(attribute.name), add(static_cast<int>(attribute.kind)), add(attribute.ints);
    add(attribute.floats.data(), attribute.floats.size() * sizeof(float));
    add(attribute.strings.size());
    for (const std::string& string : attribute.strings) add(string);
    return add_content(attribute.tensor) || !attribute.tensor.defined();
  }

  std::string text;
};

}  // namespace

std::string signature_of(const Model& model, const Node& node, Sameness sameness) {
  const KernelDef* kernel = find_kernel({node.domain, node.op_type}, node.opset);
  if (!kernel || kernel->is_random) return {};
  Writer writer;
  writer.add(node.domain), writer.add(node.op_type), writer.add(node.opset);
  writer.add(node.inputs.size()), writer.add(node.outputs.size());
  for (ValueId id : node.inputs) {
    const ValueInfo* info = id == kOmitted ? nullptr : &model.values[id];
    const bool is_tensor = info && info->constant.is_tensor();
    if (writer.add_content(is_tensor ? info->constant.tensor() : Tensor())) continue;
    const bool by_type = sameness == Sameness::SetUp && info && !info->is_constant;
    writer.add(by_type);
    by_type ? writer.add(without_symbols(model, id)) : writer.add(id);
  }
  for (ValueId id : node.outputs) {
    writer.add(id == kOmitted);
    if (sameness == Sameness::SetUp) writer.add(without_symbols(model, id));
  }
  for (const Attribute& attribute : node.attributes) {
    if (!writer.add(attribute)) return {};
  }
  return std::move(writer.text);
}

}  // namespace onnx_light
