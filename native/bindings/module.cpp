// onnx_light._native. Only onnx_light/runtime/ uses it.
#include "bindings/descriptions.h"
#include "bindings/model_builder.h"
#include "bindings/plans.h"
#include "core/buffer.h"
#include "core/peak.h"
#include "graph/pass.h"
#include "plan/plugin.h"

namespace onnx_light {

const char* build_id();
const char* source_listing();

namespace {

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
  using namespace py::literals;
  py::register_local_exception_translator(translate_errors);
  module.attr("BUILD_ID") = build_id();
  module.attr("SOURCE_LISTING") = source_listing();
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
  module.def("passes", [] {
    py::list names;
    names.append(kShapeBinding);
    for (const Pass& pass : registered_passes()) names.append(pass.name);
    return names;
  });
  module.def("pool_statistics", [] {
    const PoolStatistics pool = pool_statistics();
    return py::dict("live_bytes"_a = pool.live_bytes, "cached_bytes"_a = pool.cached_bytes,
                    "system_allocations"_a = pool.system_allocations);
  });
  module.def(
      "measure_peak",
      [](int isa, int threads, int64_t bytes, double seconds) {
        return py::dict(
            "flops_per_second"_a = peak_flops_per_second(Isa(isa), threads, seconds / 2),
            "bytes_per_second"_a = peak_bytes_per_second(Isa(isa), threads, bytes, seconds / 2));
      },
      "isa"_a, "threads"_a, "bytes"_a, "seconds"_a);
  module.def("load_plugin", [](const py::bytes& path) {
    py::list implementations;
    for (auto& each : load_plugin(path)) implementations.append(std::move(each));
    return implementations;
  });
  bind_model_builder(module);
  bind_plans(module);
}

}  // namespace onnx_light
