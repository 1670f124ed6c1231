// Kernels and steps, as dicts for the records of onnx_light/runtime/.
#pragma once

#include "bindings/values.h"
#include "plan/plan.h"

namespace onnx_light {

py::dict describe_id(const KernelId& id);
py::list type_names(TypeSet types);
py::dict describe_kernel(const KernelDef& kernel);
// With the types that are known before a run.
py::dict describe_step(const Plan& plan, const Step& step);
py::list describe_types(const std::vector<StaticType>& types);

}  // namespace onnx_light
