#include "plan/plan.h"

#include <algorithm>

#include "core/buffer.h"
#include "plan/binding.h"

namespace onnx_light {
namespace {

// What is folded from shapes, such as a mask, is kept once for each binding.
constexpr int64_t kLargestBoundConstant = 1 << 20;

}  // namespace

Plan::Plan(Model model, PlanOptions options)
    : compiler_(std::move(options)), model_(std::move(model)) {
  const UncachedScope uncached;
  compiler_.optimize(model_);
  generic_ = compiler_.compile(model_);
  const std::vector<std::string>& disabled = compiler_.options().disabled_passes;
  binds_ = has_open_sizes(model_) && std::ranges::find(disabled, kShapeBinding) == disabled.end();
  if (binds_) {
    share_prepared_steps(model_, *generic_);
  } else {
    model_.graphs.clear();
  }
}

Shape Plan::open_sizes(const std::vector<Value>& inputs) const {
  Shape sizes;
  const std::vector<Operand>& declared = generic_->environment.graphs.back().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = declared[i].type.shape;
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0) sizes.push_back(inputs[i].tensor().shape()[axis]);
    }
    if (declared[i].type.has_shape || !inputs[i].is_tensor()) {
      if (!declared[i].type.has_shape) sizes.push_back(-1);
      continue;
    }
    sizes.push_back(inputs[i].tensor().rank());
    sizes.append(inputs[i].tensor().shape());
  }
  return sizes;
}

const Executable* Plan::find(const Shape& sizes, int count) const {
  for (const Binding* binding = bindings_; binding < bindings_ + count; ++binding) {
    if (binding->sizes == sizes)
      return (binding->executable ? binding->executable : generic_).get();
  }
  return count == kMostBindings ? generic_.get() : nullptr;
}

const Executable& Plan::executable_for(const std::vector<Value>& inputs) const {
  if (!binds_) return *generic_;
  const Shape sizes = open_sizes(inputs);
  if (const Executable* found = find(sizes, binding_count_)) return *found;
  const std::lock_guard lock(mutex_);
  if (const Executable* found = find(sizes, binding_count_)) return *found;

  Binding& binding = bindings_[binding_count_];
  binding.sizes = sizes;
  try {
    const UncachedScope uncached;
    Model model = with_shapes_of(model_, inputs);
    if (compiler_.optimize(model, kLargestBoundConstant)) {
      binding.executable = compiler_.compile(model);
    }
  } catch (const Error&) {
    // If these shapes do not suit the model, the generic steps say why.
  }
  return *find(sizes, ++binding_count_);
}

void Plan::for_each_kernel(FunctionRef<void(const KernelState&)> visit) const {
  const std::lock_guard lock(mutex_);
  for (const KernelState& state : compiler_.kernels()) visit(state);
}

const std::string& Plan::name_of(ValueId id) const {
  static const std::string none;
  return id >= 0 && id < std::ssize(model_.values) ? model_.values[id].name : none;
}

}  // namespace onnx_light
