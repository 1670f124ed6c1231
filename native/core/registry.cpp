#include "core/registry.h"

#include <unordered_map>

#include "core/error.h"

namespace onnx_light {
namespace {

std::vector<const KernelDef*>& registry() {
  static auto* kernels = new std::vector<const KernelDef*>;
  return *kernels;
}

std::unordered_multimap<std::string_view, const KernelDef*>& by_operator() {
  static auto* kernels = new std::unordered_multimap<std::string_view, const KernelDef*>;
  return *kernels;
}

}  // namespace

KernelDef::KernelDef(const char* op_type, int first_opset, int last_opset)
    : id{"", op_type}, first_opset(first_opset), last_opset(last_opset) {}

KernelDef& KernelDef::domain(const char* name) {
  id.domain = name;
  return *this;
}

KernelDef& KernelDef::tuned_as(const char* op_type, const char* domain) {
  tuned_like = {domain, op_type};
  return *this;
}

KernelDef& KernelDef::keyed_by_input(int index) {
  key_input = index;
  return *this;
}

KernelDef& KernelDef::keyed_by_output() { return keyed_by_input(kKeyedByOutput); }

KernelDef& KernelDef::types(TypeSet types) {
  accepted = accepted | types;
  return *this;
}

KernelDef& KernelDef::widen(TypeSet narrow, DType wide) {
  for (int type = 0; type < kDTypeCount; ++type) {
    if (narrow.contains(DType(type)) && DType(type) != wide) widened[type] = wide;
  }
  return types(narrow);
}

KernelDef& KernelDef::parallel(int64_t minimum_elements) {
  return tunable({kMinimumElements, minimum_elements, 1, int64_t{1} << 40});
}

KernelDef& KernelDef::tunable(const TuningParameter& parameter) {
  OL_CHECK(parameter_count < kMaxParameters, id.op_type, " declares too many tuning parameters");
  if (std::string_view(parameter.name) == kMinimumElements)
    minimum_elements_index = parameter_count;
  parameters[parameter_count] = parameter;
  for (auto& row : defaults) row[parameter_count] = parameter.default_value;
  ++parameter_count;
  return *this;
}

KernelDef& KernelDef::default_for(TypeSet types, const char* parameter, int64_t value) {
  const int index = parameter_index(parameter);
  OL_CHECK(index >= 0, id.op_type, " must declare ", parameter, " before changing its default");
  for (int type = 0; type < kDTypeCount; ++type) {
    if (types.contains(DType(type))) defaults[type][index] = value;
  }
  return *this;
}

KernelDef& KernelDef::schema_version(int number) {
  version = number;
  return *this;
}

KernelDef& KernelDef::random() {
  is_random = true;
  return *this;
}

KernelDef& KernelDef::run(void (*body)(Context&)) {
  function = body;
  return *this;
}

int KernelDef::parameter_index(std::string_view name) const {
  for (int i = 0; i < parameter_count; ++i) {
    if (name == parameters[i].name) return i;
  }
  return -1;
}

bool register_kernel(const KernelDef& definition, const char* source) {
  auto* kept = new KernelDef(definition);
  kept->source = source;
  registry().push_back(kept);
  by_operator().emplace(definition.id.op_type, kept);
  return true;
}

const std::vector<const KernelDef*>& registered_kernels() { return registry(); }

const KernelDef* find_kernel(const KernelId& id, int opset) {
  for (auto [entry, end] = by_operator().equal_range(id.op_type); entry != end; ++entry) {
    const KernelDef* kernel = entry->second;
    if (kernel->id == id && kernel->first_opset <= opset && opset <= kernel->last_opset) {
      return kernel;
    }
  }
  return nullptr;
}

}  // namespace onnx_light
