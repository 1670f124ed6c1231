#include "bindings/plans.h"

#include "bindings/descriptions.h"
#include "bindings/feeds.h"
#include "bindings/model_builder.h"
#include "plan/timing.h"

namespace onnx_light {
namespace {

TuningValue make_tuning_value(std::string domain, std::string op_type, std::string implementation,
                              int element_type, std::string parameter, int64_t value) {
  return {domain, op_type, implementation, to_dtype(element_type), parameter, value};
}

template <class Item>
std::vector<Item> items_of(py::handle list) {
  std::vector<Item> items;
  for (py::handle item : list) items.push_back(item.cast<Item>());
  return items;
}

class PythonPlan {
 public:
  PythonPlan(ModelBuilder& builder, py::handle inputs, int threads, int isa, py::handle tuning,
             py::handle disabled_passes, py::handle implementations)
      : declarations_(items_of<InputDeclaration>(inputs)) {
    PlanOptions options{threads,
                        Isa(isa),
                        items_of<TuningValue>(tuning),
                        items_of<std::string>(disabled_passes),
                        {}};
    for (auto& each : items_of<std::shared_ptr<Implementation>>(implementations)) {
      options.implementations.push_back(std::move(each));
    }
    Model model = std::move(builder.model);
    const py::gil_scoped_release unlocked;
    plan_ = std::make_unique<Plan>(std::move(model), std::move(options));
  }

  DataSet read(const py::dict& feeds, std::vector<py::object>& owners) const {
    std::vector<Value> inputs = read_feeds(declarations_, feeds, owners);
    const py::gil_scoped_release unlocked;
    return {&plan_->executable_for(inputs), std::move(inputs), {}};
  }

  py::list run(const py::dict& feeds) const {
    std::vector<py::object> owners;
    owners.reserve(declarations_.size());
    std::vector<Value> inputs = read_feeds(declarations_, feeds, owners), outputs;
    {
      const py::gil_scoped_release unlocked;
      plan_->executable_for(inputs).run(inputs, outputs);
    }
    return to_python(outputs);
  }

  // Without feeds, the generic ones.
  py::list steps(const py::object& feeds) const {
    std::vector<py::object> owners;
    const Executable& executable =
        feeds.is_none() ? plan_->generic() : *read(feeds, owners).executable;
    py::list result;
    executable.for_each_step([&](const Step& step, int depth) {
      py::dict description = describe_step(*plan_, step);
      description["depth"] = depth;
      result.append(description);
    });
    return result;
  }

  py::list profile(const py::dict& feeds, int64_t max_iterations, double max_seconds) const {
    std::vector<py::object> owners;
    DataSet data_set = read(feeds, owners);
    std::vector<StepProfile> profiles;
    {
      const py::gil_scoped_release unlocked;
      profiles = profile_steps(data_set, max_iterations, max_seconds);
    }
    py::list result;
    for (const StepProfile& profile : profiles) {
      py::dict description = describe_step(*plan_, *profile.step);
      description["input_types"] = describe_types(profile.inputs);
      description["output_types"] = describe_types(profile.outputs);
      description["calls"] = profile.calls;
      description["seconds"] = profile.seconds;
      result.append(description);
    }
    return result;
  }

  py::list kernels() const {
    py::list result;
    plan_->for_each_kernel([&](const KernelState& state) {
      py::dict description = describe_id(state.definition->tuning_id());
      description["planned"] = type_names(TypeSet::from_bits(state.planned_types));
      description["executed"] = type_names(TypeSet::from_bits(state.executed_types));
      result.append(description);
    });
    return result;
  }

  py::dict counters() const {
    using namespace py::literals;
    const Counters& counters = plan_->counters();
    return py::dict("parallel_regions"_a = counters.parallel_regions.load(),
                    "tasks"_a = counters.tasks.load(), "tiles"_a = counters.tiles.load());
  }

 private:
  std::vector<InputDeclaration> declarations_;
  std::unique_ptr<Plan> plan_;
};

class TimingLoop {
 public:
  // Data sets that override different initialisers have different plans.
  void add(const py::object& plan, const py::dict& feeds) {
    owners_.push_back(plan);
    data_sets_.push_back(plan.cast<const PythonPlan&>().read(feeds, owners_));
  }

  py::list time(int64_t max_iterations, double max_seconds) {
    std::vector<double> samples;
    {
      const py::gil_scoped_release unlocked;
      samples = time_runs(data_sets_, max_iterations, max_seconds);
    }
    py::list result;
    for (double seconds : samples) result.append(seconds);
    return result;
  }

  py::list outputs() const {
    py::list result;
    for (const DataSet& data_set : data_sets_) result.append(to_python(data_set.outputs));
    return result;
  }

 private:
  std::vector<py::object> owners_;
  std::vector<DataSet> data_sets_;
};

InputDeclaration make_declaration(py::str name, std::string containers, int key_type,
                                  const StaticType& type) {
  return {name, containers, key_type ? to_dtype(key_type) : DType::Undefined, type};
}

}  // namespace

void bind_plans(py::module_& module) {
  using namespace py::literals;
  py::class_<TuningValue>(module, "TuningValue", py::module_local())
      .def(py::init(&make_tuning_value), "domain"_a, "op_type"_a, "implementation"_a,
           "element_type"_a, "parameter"_a, "value"_a);
  py::class_<InputDeclaration>(module, "InputDeclaration", py::module_local())
      .def(py::init(&make_declaration), "name"_a, "containers"_a, "key_type"_a, "type"_a);
  py::class_<Implementation, std::shared_ptr<Implementation>>(module, "Implementation",
                                                              py::module_local())
      .def("describe",
           [](const Implementation& each) { return describe_kernel(each.definition()); });
  py::class_<PythonPlan>(module, "Plan", py::module_local())
      .def(py::init<ModelBuilder&, py::handle, int, int, py::handle, py::handle, py::handle>(),
           "builder"_a, "inputs"_a, "threads"_a, "isa"_a, "tuning"_a, "disabled_passes"_a,
           "implementations"_a)
      .def("run", &PythonPlan::run)
      .def("steps", &PythonPlan::steps)
      .def("profile", &PythonPlan::profile)
      .def("kernels", &PythonPlan::kernels)
      .def("counters", &PythonPlan::counters);
  py::class_<TimingLoop>(module, "TimingLoop", py::module_local())
      .def(py::init<>())
      .def("add", &TimingLoop::add)
      .def("time", &TimingLoop::time)
      .def("outputs", &TimingLoop::outputs);
}

}  // namespace onnx_light
