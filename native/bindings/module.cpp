// onnx_light._native. Only onnx_light/runtime/ uses it.
#include "bindings/feeds.h"
#include "bindings/model_builder.h"
#include "core/buffer.h"
#include "core/plan.h"

namespace onnx_light {

const char* build_id();

namespace {

py::list type_names(uint32_t bits) {
  py::list names;
  for (int type = 1; type < kDTypeCount; ++type) {
    if (bits >> type & 1) names.append(dtype_name(DType(type)));
  }
  return names;
}

DType type_named(const std::string& name) {
  for (int type = 1; type < kDTypeCount; ++type) {
    if (name == dtype_name(DType(type))) return DType(type);
  }
  fail("'", name, "' is not an element type");
}

py::tuple describe_kernel(const KernelDef& kernel) {
  py::list parameters;
  for (int i = 0; i < kernel.parameter_count; ++i) {
    py::list defaults;
    for (int type = 1; type < kDTypeCount; ++type) {
      if (kernel.accepted.contains(DType(type))) defaults.append(kernel.defaults[type][i]);
    }
    const TuningParameter& parameter = kernel.parameters[i];
    parameters.append(
        py::make_tuple(parameter.name, defaults, parameter.minimum, parameter.maximum));
  }
  return py::make_tuple(kernel.op_type, kernel.domain_name, kernel.first_opset, kernel.last_opset,
                        type_names(kernel.accepted.bits()), kernel.key_input, kernel.implementation,
                        kernel.version, parameters);
}

class PythonPlan {
 public:
  // `tuning` lists (kernel, element type, parameter, value).
  PythonPlan(ModelBuilder& builder, const py::list& inputs, int threads, int isa,
             const py::list& tuning) {
    for (py::handle fields : inputs) declarations_.emplace_back(fields.cast<py::tuple>());
    std::vector<TuningValue> values;
    for (py::handle item : tuning) {
      const auto fields = item.cast<py::tuple>();
      values.push_back({fields[0].cast<std::string>(), type_named(fields[1].cast<std::string>()),
                        fields[2].cast<std::string>(), fields[3].cast<int64_t>()});
    }
    Model model = std::move(builder.model);
    const py::gil_scoped_release unlocked;
    plan_ = std::make_unique<Plan>(std::move(model), threads, Isa(isa), std::move(values));
  }

  const Plan& plan() const { return *plan_; }

  std::vector<Value> read(const py::dict& feeds, std::vector<py::object>& owners) const {
    return read_feeds(declarations_, feeds, owners);
  }

  py::list run(const py::dict& feeds) const {
    std::vector<py::object> owners;
    std::vector<Value> inputs = read(feeds, owners), outputs;
    {
      const py::gil_scoped_release unlocked;
      plan_->run(inputs, outputs);
    }
    return to_python(outputs);
  }

  // (kernel, types planned, types executed) for each kernel.
  py::list kernels() const {
    py::list result;
    for (const auto& state : plan_->kernels()) {
      result.append(py::make_tuple(state->definition->op_type, type_names(state->planned_types),
                                   type_names(state->executed_types)));
    }
    return result;
  }

  py::tuple counters() const {
    const Counters& counters = plan_->counters();
    return py::make_tuple(counters.parallel_regions.load(), counters.tasks.load(),
                          counters.tiles.load());
  }

 private:
  std::vector<InputDeclaration> declarations_;
  std::unique_ptr<Plan> plan_;
};

class PythonBoundPlan {
 public:
  // Lists (plan, feeds) for each data set.
  explicit PythonBoundPlan(const py::list& data_sets) {
    std::vector<const Plan*> plans;
    std::vector<std::vector<Value>> inputs;
    for (py::handle item : data_sets) {
      const auto fields = item.cast<py::tuple>();
      const PythonPlan& plan = fields[0].cast<const PythonPlan&>();
      owners_.push_back(fields[0]);
      plans.push_back(&plan.plan());
      inputs.push_back(plan.read(fields[1].cast<py::dict>(), owners_));
    }
    bound_ = std::make_unique<BoundPlan>(std::move(plans), std::move(inputs));
  }

  py::list time(int64_t max_iterations, double max_seconds) {
    std::vector<double> samples;
    {
      const py::gil_scoped_release unlocked;
      samples = bound_->time(max_iterations, max_seconds);
    }
    py::list result;
    for (double seconds : samples) result.append(seconds);
    return result;
  }

  py::list outputs() const {
    py::list result;
    for (const std::vector<Value>& values : bound_->outputs()) result.append(to_python(values));
    return result;
  }

 private:
  std::vector<py::object> owners_;
  std::unique_ptr<BoundPlan> bound_;
};

// A message can quote a model's bytes, which need not be UTF-8.
void raise_as(py::handle type, const Error& error) {
  const std::string_view message = error.what();
  const auto text = py::reinterpret_steal<py::object>(
      PyUnicode_DecodeUTF8(message.data(), message.size(), "replace"));
  PyErr_SetObject(type.ptr(), text.ptr());
}

void translate_errors(std::exception_ptr raised) {
  try {
    std::rethrow_exception(raised);
  } catch (const Unsupported& error) {
    raise_as(py::module_::import("onnx_light.errors").attr("UnsupportedError"), error);
  } catch (const Error& error) {
    raise_as(PyExc_ValueError, error);
  }
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator(translate_errors);
  module.attr("BUILD_ID") = build_id();
  module.attr("LATEST_OPSET") = kLatestOpset;
  module.def("set_numpy_types", set_numpy_types);
  module.def("available_isas", [] {
    py::list names;
    for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) names.append(isa_name(Isa(isa)));
    return names;
  });
  module.def("kernels", [] {
    py::list kernels;
    for (const KernelDef* kernel : registered_kernels()) kernels.append(describe_kernel(*kernel));
    return kernels;
  });
  module.def("pool_statistics", [] {
    const PoolStatistics pool = pool_statistics();
    return py::make_tuple(pool.live_bytes, pool.cached_bytes, pool.system_allocations);
  });

  py::class_<ModelBuilder>(module, "ModelBuilder", py::module_local())
      .def(py::init<>())
      .def("add_value", &ModelBuilder::add_value)
      .def("add_constant", &ModelBuilder::add_constant)
      .def("add_graph", &ModelBuilder::add_graph);
  py::class_<PythonPlan>(module, "Plan", py::module_local())
      .def(py::init<ModelBuilder&, const py::list&, int, int, const py::list&>())
      .def("run", &PythonPlan::run)
      .def("kernels", &PythonPlan::kernels)
      .def("counters", &PythonPlan::counters);
  py::class_<PythonBoundPlan>(module, "BoundPlan", py::module_local())
      .def(py::init<const py::list&>())
      .def("time", &PythonBoundPlan::time)
      .def("outputs", &PythonBoundPlan::outputs);
}

}  // namespace onnx_light
