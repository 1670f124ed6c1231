// Receives a model from onnx_light/runtime/lowering.py.
#pragma once

#include "bindings/values.h"
#include "core/graph.h"

namespace onnx_light {

struct ModelBuilder {
  // `shape` is None, or has -1 for each unknown dimension.
  ValueId add_value(const std::string& name, int element_type, py::handle shape);
  ValueId add_constant(const std::string& name, py::handle array);
  // A node is (domain, op_type, opset, label, inputs, outputs, [(name, kind, content), ...]).
  int add_graph(py::handle inputs, py::handle outputs, py::handle nodes);

  Model model;
};

StaticType static_type_from_python(int element_type, py::handle shape);

}  // namespace onnx_light
