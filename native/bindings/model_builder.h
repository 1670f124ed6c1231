// Receives a model from onnx_light/runtime/lowering.py.
#pragma once

#include "bindings/values.h"
#include "graph/model.h"

namespace onnx_light {

struct ModelBuilder {
  Model model;
};

void bind_model_builder(py::module_& module);

}  // namespace onnx_light
