#include "bindings/model_builder.h"

#include "core/error.h"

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

// Except for a tensor, the content is a list, of one item for the scalar kinds.
Attribute attribute_from_python(const py::tuple& fields) {
  using Kind = Attribute::Kind;
  Attribute attribute;
  attribute.name = fields[0].cast<std::string>();
  attribute.kind = static_cast<Kind>(fields[1].cast<int>());
  const py::object content = fields[2];
  if (attribute.kind == Kind::Tensor) {
    attribute.tensor = copy_from_python(content);
  } else if (attribute.kind == Kind::Float || attribute.kind == Kind::Floats) {
    for (py::handle item : content) attribute.floats.push_back(item.cast<float>());
  } else if (attribute.kind == Kind::String || attribute.kind == Kind::Strings) {
    for (py::handle item : content) attribute.strings.push_back(string_from_python(item));
  } else {
    attribute.ints = ints_from_python(content);
  }
  return attribute;
}

Node node_from_python(const py::tuple& fields) {
  Node node;
  node.domain = fields[0].cast<std::string>();
  node.op_type = fields[1].cast<std::string>();
  node.opset = fields[2].cast<int>();
  node.label = fields[3].cast<std::string>();
  node.inputs = ids_from_python(fields[4]);
  node.outputs = ids_from_python(fields[5]);
  for (py::handle item : fields[6]) {
    node.attributes.push_back(attribute_from_python(item.cast<py::tuple>()));
  }
  return node;
}

}  // namespace

StaticType static_type_from_python(int element_type, py::handle shape) {
  return {element_type ? to_dtype(element_type) : DType::Undefined, !shape.is_none(),
          shape.is_none() ? Shape() : ints_from_python(shape)};
}

ValueId ModelBuilder::add_value(const std::string& name, int element_type, py::handle shape) {
  model.values.push_back({name, static_type_from_python(element_type, shape), false, {}});
  return model.values.size() - 1;
}

ValueId ModelBuilder::add_constant(const std::string& name, py::handle array) {
  const Tensor tensor = copy_from_python(array);
  model.values.push_back({name, {tensor.dtype(), true, tensor.shape()}, true, tensor});
  return model.values.size() - 1;
}

int ModelBuilder::add_graph(py::handle inputs, py::handle outputs, py::handle nodes) {
  Graph graph{ids_from_python(inputs), ids_from_python(outputs), {}};
  for (py::handle item : nodes) graph.nodes.push_back(node_from_python(item.cast<py::tuple>()));
  model.graphs.push_back(std::move(graph));
  return model.graphs.size() - 1;
}

}  // namespace onnx_light
