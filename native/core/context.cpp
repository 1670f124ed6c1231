#include "core/context.h"

#include "core/convert.h"
#include "core/step.h"
#include "core/thread_pool.h"

namespace onnx_light {
namespace {

using Source = Operand::Source;

// More tasks than threads let the others take over from a thread that is held up.
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kElementsPerSplit = 64;

const Operand& operand(const std::vector<Operand>& operands, int index) {
  static const Operand omitted{};
  return index >= 0 && index < std::ssize(operands) ? operands[index] : omitted;
}

}  // namespace

Kernel::~Kernel() = default;

int input_count(const Subgraph& graph) { return graph.inputs.size(); }
int output_count(const Subgraph& graph) { return graph.outputs.size(); }
const StaticType& output_type(const Subgraph& graph, int index) {
  return operand(graph.outputs, index).type;
}

const Node& NodeScope::node() const { return *step_.node; }
int NodeScope::opset() const { return step_.node->opset; }
Isa NodeScope::isa() const { return environment_.isa; }
int NodeScope::threads() const { return environment_.threads; }
int NodeScope::input_count() const { return step_.inputs.size(); }
int NodeScope::output_count() const { return step_.outputs.size(); }

bool NodeScope::has_input(int index) const {
  return operand(step_.inputs, index).source != Source::Omitted;
}

bool NodeScope::has_output(int index) const {
  return operand(step_.outputs, index).source != Source::Omitted;
}

int64_t NodeScope::tuning(std::string_view parameter) const {
  const int index = step_.state->definition->parameter_index(parameter);
  OL_CHECK(index >= 0, "the kernel's registration does not declare ", parameter);
  return step_.state->tuning[static_cast<int>(key_type_)][index];
}

const Subgraph& NodeScope::subgraph(std::string_view attribute) const {
  return environment_.graphs[node().require(attribute, Attribute::Kind::Graph).ints[0]];
}

void NodeScope::parallel_for(int64_t count, FunctionRef<void(int64_t, int64_t)> body) const {
  parallel_for(count, 1, body);
}

void NodeScope::parallel_for(int64_t count, int64_t elements_each,
                             FunctionRef<void(int64_t, int64_t)> body) const {
  if (count <= 0) return;
  const int index = step_.state->definition->minimum_elements_index;
  const int64_t minimum =
      index < 0 ? kDefaultMinimumElements : step_.state->tuning[static_cast<int>(key_type_)][index];
  int64_t elements;
  if (__builtin_mul_overflow(count, elements_each, &elements)) elements = INT64_MAX;
  if (threads() == 1 || elements < minimum) return body(0, count);

  // A task gets at least half the threshold, so a wide machine is not woken for a little work.
  int64_t tasks = std::min(elements / ceil_div(minimum, 2), kTasksPerThread * threads());
  if (tasks > threads()) tasks -= tasks % threads();
  const int64_t unit =
      elements_each == 1 && count >= tasks * kElementsPerSplit ? kElementsPerSplit : 1;
  const int64_t units = ceil_div(count, unit);
  tasks = std::min(tasks, units);
  parallel_tasks(tasks, [&](int64_t task, int) {
    body(units * task / tasks * unit, std::min(count, units * (task + 1) / tasks * unit));
  });
}

void NodeScope::parallel_tasks(int64_t tasks, FunctionRef<void(int64_t, int)> body) const {
  if (threads() > 1 && tasks > 1) {
    environment_.counters->parallel_regions.fetch_add(1, std::memory_order_relaxed);
    environment_.counters->tasks.fetch_add(tasks, std::memory_order_relaxed);
  }
  run_on_pool(threads(), tasks, body);
}

void NodeScope::count_tiles(int64_t count) const {
  environment_.counters->tiles.fetch_add(count, std::memory_order_relaxed);
}

Tensor NodeScope::cast(const Tensor& tensor, DType type) const {
  if (tensor.dtype() == type) return tensor;
  Tensor result(type, tensor.shape());
  parallel_for(tensor.size(), [&](int64_t begin, int64_t end) {
    convert(tensor.dtype(), tensor.raw() + begin * tensor.item_size(), type,
            result.raw() + begin * result.item_size(), end - begin, isa());
  });
  return result;
}

void NodeScope::copy(DType type, const void* source, void* target, int64_t count) const {
  const int64_t size = item_size(type);
  parallel_for(count, [&](int64_t begin, int64_t end) {
    copy_elements(type, static_cast<const char*>(source) + begin * size,
                  static_cast<char*>(target) + begin * size, end - begin);
  });
}

Setup::Setup(const Environment& environment, Step& step)
    : NodeScope(environment, step, step.static_key_type), editable_step_(step) {}

const Tensor* Setup::constant(int index) const {
  const Value& value = operand(step_.inputs, index).constant;
  return value.is_tensor() ? &value.tensor() : nullptr;
}

void Setup::drop_constant(int index) {
  OL_CHECK(constant(index), "input ", index, " is not a constant");
  editable_step_.inputs[index].source = Source::Dropped;
  editable_step_.inputs[index].constant.reset();
}

const StaticType& Setup::input_type(int index) const { return operand(step_.inputs, index).type; }
const StaticType& Setup::output_type(int index) const { return operand(step_.outputs, index).type; }

Context::Context(const Environment& environment, const Step& step, DType key_type, Value* frame,
                 Value* widened_inputs)
    : NodeScope(environment, step, key_type), frame_(frame), widened_inputs_(widened_inputs) {}

const Value& Context::input_value(int index) const {
  if (widened_inputs_ && has_input(index) && !widened_inputs_[index].is_none()) {
    return widened_inputs_[index];
  }
  return operand(step_.inputs, index).in(frame_);
}

const Tensor& Context::input(int index) const {
  const Value& value = input_value(index);
  OL_CHECK(!value.is_none(), "input ", index, " is required");
  return value.tensor();
}

const Tensor* Context::optional_input(int index) const {
  return has_input(index) ? &input(index) : nullptr;
}

Value* Context::expiring_input(int index) const {
  if (!has_input(index)) return nullptr;
  if (widened_inputs_ && !widened_inputs_[index].is_none()) return &widened_inputs_[index];
  return step_.inputs[index].expires ? &frame_[step_.inputs[index].slot] : nullptr;
}

Value Context::take_input(int index) {
  Value* expiring = expiring_input(index);
  return expiring ? std::move(*expiring) : Value(input_value(index));
}

Value& Context::output_slot(int index) {
  OL_CHECK(index >= 0 && index < output_count(), "output ", index, " is required");
  return frame_[step_.outputs[index].slot];
}

Tensor& Context::output(int index, DType type, const Shape& shape) {
  return (output_slot(index) = Tensor(type, shape)).tensor();
}

Tensor& Context::output_in_place(int index, DType type, const Shape& shape,
                                 std::initializer_list<int> inputs) {
  for (int candidate : inputs) {
    const Value* value = expiring_input(candidate);
    if (!value || !value->is_tensor()) continue;
    const Tensor& tensor = value->tensor();
    if (tensor.is_exclusive() && tensor.item_size() == item_size(type) &&
        tensor.size() == shape.product()) {
      return (output_slot(index) = tensor.reinterpreted(type).reshaped(shape)).tensor();
    }
  }
  return output(index, type, shape);
}

void Context::set_output(int index, Value value) { output_slot(index) = std::move(value); }

void Context::call(const Subgraph& graph, std::vector<Value>& inputs, std::vector<Value>& outputs) {
  run_graph(environment_, graph, frame_, inputs, outputs);
}

}  // namespace onnx_light
