#include "core/step.h"

namespace onnx_light {
namespace {

thread_local StepObserver* current_observer = nullptr;

DType find_key_type(const Step& step, const Value* frame) {
  const int index = step.state->definition->key_input;
  if (index < 0 || index >= std::ssize(step.inputs) ||
      step.inputs[index].source != Operand::Source::Slot) {
    return step.static_key_type;
  }
  return frame[step.inputs[index].slot].element_type();
}

void invoke(const Step& step, Context& ctx) {
  step.kernel ? step.kernel->run(ctx) : step.state->definition->function(ctx);
}

void invoke_widened(const Environment& environment, const Step& step, DType narrow, DType wide,
                    Value* frame) {
  Frame widened(step.inputs.size());
  Context ctx(environment, step, narrow, frame, widened.data());
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Value& input = step.inputs[i].in(frame);
    if (input.is_tensor() && input.element_type() == narrow) {
      widened.data()[i] = ctx.cast(input.tensor(), wide);
    }
  }
  invoke(step, ctx);
  for (const Operand& output : step.outputs) {
    Value& value = frame[output.slot];
    if (value.is_tensor() && value.element_type() == wide && output.type.element_type != wide) {
      value = ctx.cast(value.tensor(), narrow);
    }
  }
}

void record_execution(KernelState& state, DType key_type) {
  const uint32_t bit = TypeSet(key_type).bits();
  if (!(state.executed_types.load(std::memory_order_relaxed) & bit)) state.executed_types |= bit;
}

}  // namespace

Frame::Frame(int64_t count) : count_(count), memory_(count) {
  std::uninitialized_default_construct_n(data(), count_);
}

Frame::~Frame() { std::destroy_n(data(), count_); }

StepObserver::StepObserver() { current_observer = this; }
StepObserver::~StepObserver() { current_observer = nullptr; }

void require_accepted(const Step& step, DType key_type) {
  if (key_type == DType::Undefined || step.state->definition->accepted.contains(key_type)) return;
  unsupported("no kernel for type ", key_type);
}

DType run_step(const Environment& environment, const Step& step, Value* frame) {
  const DType key_type = find_key_type(step, frame);
  naming_node(*step.node, [&] {
    require_accepted(step, key_type);
    const DType wide = step.state->definition->widened[static_cast<int>(key_type)];
    if (wide != DType::Undefined) return invoke_widened(environment, step, key_type, wide, frame);
    Context ctx(environment, step, key_type, frame, nullptr);
    invoke(step, ctx);
  });
  return key_type;
}

void run_graph(const Environment& environment, const Subgraph& graph, Value* frame,
               std::vector<Value>& inputs, std::vector<Value>& outputs) {
  OL_CHECK(inputs.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
           " inputs, not ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    frame[graph.inputs[i].slot] = std::move(inputs[i]);
    inputs[i].reset();
  }
  StepObserver* const observer = current_observer;
  for (const Step& step : graph.steps) {
    if (observer) observer->before(step, frame);
    record_execution(*step.state, run_step(environment, step, frame));
    if (observer) observer->after(step, frame);
    for (int slot : step.released_slots) frame[slot].reset();
  }
  outputs.resize(graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& output = graph.outputs[i];
    outputs[i] = output.expires ? std::move(frame[output.slot]) : Value(output.in(frame));
  }
  for (int slot : graph.released_slots) frame[slot].reset();
}

}  // namespace onnx_light
