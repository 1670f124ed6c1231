// Specialising a compiled model for the shapes of its feeds.
#pragma once

#include "graph/model.h"
#include "plan/executable.h"

namespace onnx_light {

bool has_open_sizes(const Model& model);
// Ties each node that has weights to its step, so that later compilations share what it packed.
void share_prepared_steps(Model& model, const Executable& compiled);
// A copy in which all that follows from these inputs' shapes is known.
Model with_shapes_of(const Model& model, const std::vector<Value>& inputs);

}  // namespace onnx_light
