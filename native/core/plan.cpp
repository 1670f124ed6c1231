#include "core/plan.h"

#include <cstring>

#include "core/buffer.h"
#include "core/liveness.h"
#include "core/streaming.h"
#include "core/thread_pool.h"

namespace onnx_light {
namespace {

using Source = Operand::Source;

Operand make_operand(const Model& model, ValueId id) {
  Operand operand;
  if (id == kOmitted) return operand;
  const ValueInfo& info = model.values[id];
  operand.source = info.is_constant ? Source::Constant : Source::Slot;
  operand.constant = info.constant;
  operand.type = info.type;
  return operand;
}

std::vector<Operand> make_operands(const Model& model, const std::vector<ValueId>& ids) {
  std::vector<Operand> operands;
  for (ValueId id : ids) operands.push_back(make_operand(model, id));
  return operands;
}

// The model lets go of a constant once every node that reads it has been seen to.
void release_constants(Model& model, std::vector<int>& uses, const std::vector<ValueId>& ids) {
  for (ValueId id : ids) {
    if (id != kOmitted && --uses[id] == 0) model.values[id].constant.reset();
  }
}

bool is_foldable(const Model& model, const Node& node, const KernelDef& definition) {
  if (definition.is_random) return false;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind == Attribute::Kind::Graph) return false;
  }
  for (ValueId id : node.inputs) {
    if (id != kOmitted && !model.values[id].is_constant) return false;
  }
  return true;
}

}  // namespace

Plan::Plan(Model model, int threads, Isa isa, std::vector<TuningValue> tuning)
    : tuning_(std::move(tuning)) {
  OL_CHECK(threads >= 1 && threads <= kMaxThreads, "threads must be from 1 to ", kMaxThreads);
  OL_CHECK(isa <= best_isa(), "this CPU does not run ", isa_name(isa));
  const UncachedScope uncached;
  environment_.threads = threads;
  environment_.isa = isa;
  fold_constants(model);
  run_passes(model, isa);
  compile(model);
  Counters& counters = environment_.counters;
  counters.parallel_regions = counters.tasks = counters.tiles = 0;
}

KernelState& Plan::state_of(const Node& node) {
  const KernelDef* definition = find_kernel(node.domain, node.op_type, node.opset);
  if (!definition) unsupported(node.label, ": no kernel");
  for (const auto& state : kernels_) {
    if (state->definition == definition) return *state;
  }
  KernelState& state = *kernels_.emplace_back(new KernelState{definition, {}});
  std::memcpy(state.tuning, definition->defaults, sizeof state.tuning);
  for (const TuningValue& given : tuning_) {
    const int index = definition->parameter_index(given.parameter);
    if (given.kernel == definition->op_type && index >= 0) {
      state.tuning[static_cast<int>(given.type)][index] = given.value;
    }
  }
  return state;
}

Step Plan::make_step(const Model& model, Node node) {
  Step step;
  step.state = &state_of(node);
  step.inputs = make_operands(model, node.inputs);
  step.outputs = make_operands(model, node.outputs);
  step.node = std::move(node);
  const int key = step.state->definition->key_input;
  if (key == KernelDef::kKeyedByOutput && !step.outputs.empty()) {
    step.static_key_type = step.outputs[0].type.element_type;
  } else if (key >= 0 && key < std::ssize(step.inputs)) {
    step.static_key_type = step.inputs[key].type.element_type;
  }
  return step;
}

void Plan::set_up(Step& step) {
  const KernelDef& definition = *step.state->definition;
  naming_node(step.node, [&] {
    require_accepted(step, step.static_key_type);
    Setup setup(environment_, step);
    const DType wide = definition.widened[static_cast<int>(step.static_key_type)];
    for (Operand& input : step.inputs) {
      if (wide == DType::Undefined || input.type.element_type != step.static_key_type) continue;
      input.type.element_type = wide;
      if (input.constant.is_tensor()) input.constant = setup.cast(input.constant.tensor(), wide);
    }
    if (definition.factory) step.kernel.reset(definition.factory(setup));
  });
}

void Plan::fold(Model& model, const Node& node) {
  Step step = make_step(model, node);
  for (size_t i = 0; i < step.outputs.size(); ++i) step.outputs[i].slot = i;
  set_up(step);
  Frame frame(step.outputs.size());
  run_step(environment_, step, frame.data());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kOmitted) continue;
    ValueInfo& info = model.values[node.outputs[i]];
    info.is_constant = true;
    info.constant = std::move(frame.data()[i]);
    info.type.element_type = info.constant.element_type();
    info.type.has_shape = info.constant.is_tensor();
    if (info.type.has_shape) info.type.shape = info.constant.tensor().shape();
  }
}

void Plan::fold_constants(Model& model) {
  std::vector<int> uses = model.count_uses();
  // Outer graphs first, so that a subgraph sees their folded values.
  for (auto graph = model.graphs.rbegin(); graph != model.graphs.rend(); ++graph) {
    std::vector<Node> kept;
    for (Node& node : graph->nodes) {
      bool folds = is_foldable(model, node, *state_of(node).definition);
      try {
        if (folds) fold(model, node);
      } catch (const Error&) {
        if (graph == model.graphs.rbegin()) throw;
        folds = false;  // A branch may be invalid for as long as it is not taken.
      }
      if (folds) {
        release_constants(model, uses, node.inputs);
        node = Node();
      } else {
        kept.push_back(std::move(node));
      }
    }
    graph->nodes = std::move(kept);
  }
}

void Plan::compile(Model& model) {
  std::vector<int> uses = model.count_uses();
  SlotAssigner slots(model);
  environment_.graphs.resize(model.graphs.size());
  for (size_t index = 0; index < model.graphs.size(); ++index) {
    const Graph& graph = model.graphs[index];
    Subgraph& compiled = environment_.graphs[index];
    compiled.inputs = make_operands(model, graph.inputs);
    compiled.outputs = make_operands(model, graph.outputs);
    for (const Node& node : graph.nodes) {
      Step& step = compiled.steps.emplace_back(make_step(model, node));
      release_constants(model, uses, node.inputs);
      set_up(step);
      step.state->planned_types |= TypeSet(step.static_key_type).bits();
    }
    slots.assign(graph, compiled);
  }
  slot_count_ = slots.count();
}

void Plan::detach(Value& value) const {
  if (value.is_sequence()) {
    for (Value& item : value.items()) detach(item);
  } else if (value.kind() == Value::Kind::Map) {
    value = Value::map(value.map_keys().clone(), value.map_values().clone());
  } else if (value.is_tensor() && !value.tensor().is_exclusive()) {
    const Tensor& shared = value.tensor();
    Tensor own(shared.dtype(), shared.shape());
    const int64_t tasks = own.bytes() < 4 * kDefaultMinimumElements ? 1 : environment_.threads;
    const bool streams =
        own.dtype() != DType::String && pays_to_stream(2 * own.bytes(), environment_.threads);
    run_on_pool(environment_.threads, tasks, [&](int64_t task, int) {
      const int64_t begin = own.size() * task / tasks, end = own.size() * (task + 1) / tasks;
      const int64_t offset = begin * own.item_size();
      const char* source = shared.raw() + offset;
      if (!streams) return copy_elements(own.dtype(), source, own.raw() + offset, end - begin);
      stream_bytes(environment_.isa, source, own.raw() + offset, (end - begin) * own.item_size());
      end_streaming();
    });
    value = std::move(own);
  }
}

void Plan::run(std::vector<Value>& inputs, std::vector<Value>& outputs) const {
  Frame frame(slot_count_);
  run_graph(environment_, environment_.graphs.back(), frame.data(), inputs, outputs);
  for (Value& output : outputs) detach(output);
}

}  // namespace onnx_light
