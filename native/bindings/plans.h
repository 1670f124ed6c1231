// Plans, and the loops that time them.
#pragma once

#include "bindings/values.h"

namespace onnx_light {

void bind_plans(py::module_& module);

}  // namespace onnx_light
