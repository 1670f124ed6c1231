#include "bindings/model_builder.h"

#include <cstring>

#include "bindings/descriptions.h"
#include "core/error.h"
#include "core/stored_tensor.h"
#include "graph/inference.h"

namespace onnx_light {
namespace {

Shape ints_from_python(py::handle list) {
  Shape ints;
  for (py::handle item : list) ints.push_back(item.cast<int64_t>());
  return ints;
}

std::vector<ValueId> ids_from_python(py::handle list) {
  const Shape ids = ints_from_python(list);
  return {ids.begin(), ids.end()};
}

// `shape` is None, or is negative for each size that is not known.
StaticType make_static_type(int element_type, py::handle shape) {
  StaticType type{element_type ? to_dtype(element_type) : DType::Undefined, !shape.is_none(), {}};
  if (type.has_shape) type.shape = ints_from_python(shape);
  for (int64_t& size : type.shape) size = std::max<int64_t>(size, -1);
  return type;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    OL_CHECK(!bytes.empty() && shift < 64, "an attribute is damaged");
    const uint8_t byte = bytes[0];
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return value;
  }
}

// From an AttributeProto as protobuf serialises it. A forest's lists have millions of entries,
// and a Python object for each would take longer than all the rest of its set-up.
void read_lists(std::string_view bytes, Attribute& attribute) {
  enum Wire { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };
  enum Key { kFloats = 7 << 3 | kFourBytes, kInts = 8 << 3 | kVarint, kStrings = 9 << 3 | kSized };
  while (!bytes.empty()) {
    const uint64_t key = take_varint(bytes), wire = key & 7;
    const uint64_t number = wire == kVarint || wire == kSized ? take_varint(bytes) : 0;
    const uint64_t size = wire == kSized       ? number
                          : wire == kFourBytes ? 4
                                               : 8 * (wire == kEightBytes);
    OL_CHECK(size <= bytes.size(), "an attribute is damaged");
    if (key == kInts) attribute.ints.push_back(number);
    if (key == kStrings) attribute.strings.emplace_back(bytes.substr(0, size));
    if (key == kFloats) std::memcpy(&attribute.floats.emplace_back(), bytes.data(), size);
    bytes.remove_prefix(size);
  }
}

// The content is a number, bytes or an array; for a list, the serialised AttributeProto.
std::unique_ptr<Attribute> make_attribute(std::string name, Attribute::Kind kind,
                                          py::handle content) {
  using Kind = Attribute::Kind;
  auto made = std::make_unique<Attribute>();
  Attribute& attribute = *made;
  attribute.name = std::move(name);
  attribute.kind = kind;
  if (kind == Kind::Tensor) {
    attribute.tensor = copy_from_python(content);
  } else if (kind == Kind::Float) {
    attribute.floats = {content.cast<float>()};
  } else if (kind == Kind::String) {
    attribute.strings = {string_from_python(content)};
  } else if (kind == Kind::Int || kind == Kind::Graph) {
    attribute.ints = {content.cast<int64_t>()};
  } else {
    read_lists(content.cast<py::bytes>(), attribute);
  }
  return made;
}

// It empties the attributes, as add_graph does the nodes.
GraphNode make_graph_node(std::string domain, std::string op_type, int opset, std::string label,
                          int source, py::handle inputs, py::handle outputs,
                          py::handle attributes) {
  GraphNode node;
  static_cast<Node&>(node) = {std::move(domain),
                              std::move(op_type),
                              std::move(label),
                              opset,
                              ids_from_python(inputs),
                              ids_from_python(outputs),
                              {}};
  node.sources.push_back(source);
  node.attributes.reserve(py::len(attributes));
  for (py::handle item : attributes) node.attributes.push_back(std::move(item.cast<Attribute&>()));
  return node;
}

ValueId add_value(ModelBuilder& builder, std::string name, const StaticType& type) {
  ValueInfo& info = builder.model.values.emplace_back();
  info.name = std::move(name);
  refine(builder.model.symbols, info.type, type);
  return builder.model.values.size() - 1;
}

ValueId add_result(ModelBuilder& builder, std::string name) {
  return add_value(builder, std::move(name), {});
}

// The element type of each output, or 0.
py::list infer_outputs(ModelBuilder& builder, const GraphNode& node) {
  infer(builder.model, node);
  py::list types;
  for (ValueId id : node.outputs) {
    types.append(id == kOmitted ? 0 : static_cast<int>(builder.model.values[id].type.element_type));
  }
  return types;
}

void set_element_type(ModelBuilder& builder, ValueId id, int element_type) {
  builder.model.values.at(id).type.element_type = to_dtype(element_type);
}

py::object shape_of(const ModelBuilder& builder, ValueId id) {
  return describe_types({without_symbols(builder.model, id)})[0]["shape"];
}

ValueId add_tensor(ModelBuilder& builder, std::string name, const Tensor& tensor) {
  const ValueId id = add_value(builder, std::move(name), {tensor.dtype(), true, tensor.shape()});
  builder.model.values[id].is_constant = true;
  builder.model.values[id].constant = tensor;
  return id;
}

ValueId add_constant(ModelBuilder& builder, std::string name, py::handle array) {
  return add_tensor(builder, std::move(name), copy_from_python(array));
}

ValueId add_stored_constant(ModelBuilder& builder, std::string name, const StaticType& type,
                            const std::string& path, int64_t offset, bool maps) {
  const auto load = maps ? map_tensor : read_tensor;
  return add_tensor(builder, std::move(name), load(path, offset, type.element_type, type.shape));
}

int add_graph(ModelBuilder& builder, py::handle inputs, py::handle outputs,
              py::handle declared_outputs, py::handle nodes) {
  Graph& graph = builder.model.graphs.emplace_back();
  graph.inputs = ids_from_python(inputs);
  graph.result.inputs = ids_from_python(outputs);
  for (py::handle item : declared_outputs)
    graph.declared_outputs.push_back(item.cast<StaticType>());
  for (py::handle item : nodes) graph.nodes.push_back(std::move(item.cast<GraphNode&>()));
  return builder.model.graphs.size() - 1;
}

}  // namespace

void bind_model_builder(py::module_& module) {
  using namespace py::literals;
  using Kind = Attribute::Kind;
  py::enum_<Kind>(module, "AttributeKind", py::module_local())
      .value("INT", Kind::Int)
      .value("FLOAT", Kind::Float)
      .value("STRING", Kind::String)
      .value("TENSOR", Kind::Tensor)
      .value("GRAPH", Kind::Graph)
      .value("INTS", Kind::Ints)
      .value("FLOATS", Kind::Floats)
      .value("STRINGS", Kind::Strings);
  py::class_<StaticType>(module, "StaticType", py::module_local())
      .def(py::init(&make_static_type), "element_type"_a, "shape"_a);
  py::class_<Attribute>(module, "Attribute", py::module_local())
      .def(py::init(&make_attribute), "name"_a, "kind"_a, "content"_a);
  py::class_<GraphNode>(module, "Node", py::module_local())
      .def(py::init(&make_graph_node), "domain"_a, "op_type"_a, "opset"_a, "label"_a, "source"_a,
           "inputs"_a, "outputs"_a, "attributes"_a);
  py::class_<ModelBuilder>(module, "ModelBuilder", py::module_local())
      .def(py::init<>())
      .def("add_input", add_value, "name"_a, "type"_a)
      .def("add_result", add_result, "name"_a)
      .def("infer", infer_outputs, "node"_a)
      .def("set_element_type", set_element_type, "id"_a, "element_type"_a)
      .def("shape_of", shape_of, "id"_a)
      .def("add_constant", add_constant, "name"_a, "array"_a)
      .def("add_stored_constant", add_stored_constant, "name"_a, "type"_a, "path"_a, "offset"_a,
           "maps"_a)
      .def("add_graph", add_graph, "inputs"_a, "outputs"_a, "declared_outputs"_a, "nodes"_a);
}

}  // namespace onnx_light
