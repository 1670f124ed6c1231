#include "bindings/descriptions.h"

namespace onnx_light {

using namespace py::literals;

py::dict describe_id(const KernelId& id) {
  return py::dict("domain"_a = id.domain, "op_type"_a = id.op_type,
                  "implementation"_a = id.implementation);
}

py::list type_names(TypeSet types) {
  py::list names;
  for (int type = 1; type < kDTypeCount; ++type) {
    if (types.contains(DType(type))) names.append(dtype_name(DType(type)));
  }
  return names;
}

py::dict describe_kernel(const KernelDef& kernel) {
  py::list parameters;
  for (int i = 0; i < kernel.parameter_count; ++i) {
    py::list defaults;
    for (int type = 1; type < kDTypeCount; ++type) {
      if (kernel.accepted.contains(DType(type))) defaults.append(kernel.defaults[type][i]);
    }
    const TuningParameter& parameter = kernel.parameters[i];
    parameters.append(py::dict("name"_a = parameter.name, "defaults"_a = defaults,
                               "minimum"_a = parameter.minimum, "maximum"_a = parameter.maximum));
  }
  py::dict description = describe_id(kernel.id);
  description["is_tuned_as_another"] = kernel.tuning_id() != kernel.id;
  description["first_opset"] = kernel.first_opset;
  description["last_opset"] = kernel.last_opset;
  description["element_types"] = type_names(kernel.accepted);
  description["key_input"] = kernel.key_input;
  description["version"] = kernel.version;
  description["source"] = kernel.source;
  description["parameters"] = parameters;
  return description;
}

py::list describe_types(const std::vector<StaticType>& types) {
  py::list list;
  for (const StaticType& type : types) {
    py::list shape;
    for (int64_t size : type.shape) shape.append(size);
    list.append(py::dict("element_type"_a = static_cast<int>(type.element_type),
                         "shape"_a = type.has_shape ? py::object(shape) : py::none()));
  }
  return list;
}

py::dict describe_step(const Plan& plan, const Step& step) {
  py::dict description = describe_id(step.state->definition->id);
  py::list sources;
  for (int source : step.sources) sources.append(source);
  description["sources"] = sources;
  const auto describe = [&](const std::vector<Operand>& operands, const char* names_key,
                            const char* types_key) {
    py::list names;
    std::vector<StaticType> types;
    for (const Operand& operand : operands) {
      names.append(plan.name_of(operand.id));
      types.push_back(operand.type);
    }
    description[names_key] = names;
    description[types_key] = describe_types(types);
  };
  describe(step.inputs, "inputs", "input_types");
  describe(step.outputs, "outputs", "output_types");
  return description;
}

}  // namespace onnx_light
