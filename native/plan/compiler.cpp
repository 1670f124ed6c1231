#include "plan/compiler.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/thread_pool.h"
#include "graph/inference.h"
#include "graph/pipeline.h"
#include "graph/signature.h"
#include "plan/liveness.h"

namespace onnx_light {
namespace {

using Source = Operand::Source;

std::vector<Operand> make_operands(const Model& model, const std::vector<ValueId>& ids) {
  std::vector<Operand> operands(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == kOmitted) continue;
    const ValueInfo& info = model.values[ids[i]];
    operands[i].source = info.is_constant ? Source::Constant : Source::Slot;
    operands[i].constant = info.constant;
    operands[i].type = without_symbols(model, ids[i]);
    operands[i].id = ids[i];
  }
  return operands;
}

// A copy for the kernel. Large attributes are weights, so they move.
std::shared_ptr<const Node> hand_over(GraphNode& node) {
  if (node.prepared) return node.prepared->node;
  std::vector<Attribute> attributes = std::exchange(node.attributes, {});
  auto copy = std::make_shared<Node>(node);
  for (const Attribute& attribute : attributes) {
    const int64_t entries = attribute.ints.size() + attribute.floats.size() +
                            attribute.strings.size() + attribute.tensor.size();
    if (entries * int64_t{sizeof(float)} <= kLargestSmallConstant)
      node.attributes.push_back(attribute);
  }
  copy->attributes = std::move(attributes);
  return copy;
}

void share_set_up(const Step& prepared, Step& step) {
  step.kernel = prepared.kernel;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (prepared.inputs[i].source == Source::Slot) continue;
    const ValueId id = step.inputs[i].id;
    step.inputs[i] = prepared.inputs[i];
    step.inputs[i].id = id;
  }
}

// Layers that have the same weights, and the branches of an If, pack them once.
class Twins {
 public:
  // Where the step of the first node like this one is noted; null if there can be none.
  const Step** first_like(const Model& model, const GraphNode& node) {
    const auto is_weight = [&](ValueId id) {
      return id != kOmitted && model.values[id].is_weight();
    };
    if (node.is_hidden() || std::ranges::none_of(node.inputs, is_weight)) return nullptr;
    std::string signature = signature_of(model, node, Sameness::SetUp);
    return signature.empty() ? nullptr : &steps_[std::move(signature)];
  }

 private:
  std::unordered_map<std::string, const Step*> steps_;
};

std::vector<int> count_uses(const Model& model) {
  std::vector<int> uses(model.values.size());
  for (const Graph& graph : model.graphs) {
    for (ValueId id : graph.result.inputs) ++uses[id];
    for (const Node& node : graph.nodes) {
      for (ValueId id : node.inputs) {
        if (id != kOmitted) ++uses[id];
      }
    }
  }
  return uses;
}

}  // namespace

Compiler::Compiler(PlanOptions options) : options_(std::move(options)) {
  OL_CHECK(options_.threads >= 1 && options_.threads <= kMaxThreads, "threads must be from 1 to ",
           kMaxThreads);
  OL_CHECK(options_.isa <= best_isa(), "this CPU does not run ", isa_name(options_.isa));
}

KernelState& Compiler::state_of(const GraphNode& node) {
  const KernelDef* definition = node.claimed_by
                                    ? &node.claimed_by->definition()
                                    : find_kernel({node.domain, node.op_type}, node.opset);
  if (!definition) unsupported(node.label, ": no kernel");
  KernelState*& state = states_[definition];
  if (state) return *state;
  state = &kernels_.emplace_back();
  state->definition = definition;
  std::memcpy(state->tuning, definition->defaults, sizeof state->tuning);
  for (const TuningValue& given : options_.tuning) {
    const int index = definition->parameter_index(given.parameter);
    if (index >= 0 && given.kernel() == definition->tuning_id()) {
      state->tuning[static_cast<int>(given.type)][index] = given.value;
    }
  }
  return *state;
}

Step Compiler::make_step(const Model& model, const GraphNode& node,
                         std::shared_ptr<const Node> kernels_view) {
  Step step;
  step.node = std::move(kernels_view);
  step.state = &state_of(node);
  step.inputs = make_operands(model, node.inputs);
  step.outputs = make_operands(model, node.outputs);
  step.sources = node.sources;
  const int key = step.state->definition->key_input;
  step.static_key_type =
      without_symbols(model, key < 0 ? node.output(0) : node.input(key)).element_type;
  return step;
}

void Compiler::set_up(Step& step, const GraphNode& node, const Environment& environment) const {
  const KernelDef& definition = *step.state->definition;
  naming_node(node, [&] {
    require_accepted(step, step.static_key_type);
    Setup setup(environment, step);
    const DType wide = definition.widened[static_cast<int>(step.static_key_type)];
    for (Operand& input : step.inputs) {
      if (wide == DType::Undefined || input.type.element_type != step.static_key_type) continue;
      input.type.element_type = wide;
      if (input.constant.is_tensor()) input.constant = setup.cast(input.constant.tensor(), wide);
    }
    if (node.claimed_by) {
      step.kernel = node.claimed_by->create(setup);
    } else if (definition.factory) {
      step.kernel.reset(definition.factory(setup));
    }
  });
}

std::vector<Value> Compiler::evaluate(const Model& model, const GraphNode& node) {
  const Environment environment{options_.threads, options_.isa, {}, &uncounted_};
  Step step = make_step(model, node, std::make_shared<Node>(node));
  for (size_t i = 0; i < step.outputs.size(); ++i) step.outputs[i].slot = i;
  set_up(step, node, environment);
  std::vector<Value> results(step.outputs.size());
  run_step(environment, step, results.data());
  return results;
}

bool Compiler::optimize(Model& model, int64_t largest_folded_bytes) {
  const auto run_node = [&](const GraphNode& node) { return evaluate(model, node); };
  return run_passes(model, {options_.isa, options_.disabled_passes, options_.implementations,
                            run_node, largest_folded_bytes});
}

std::unique_ptr<Executable> Compiler::compile(Model& model) {
  auto executable = std::make_unique<Executable>();
  Environment& environment = executable->environment;
  environment = {options_.threads, options_.isa, {}, &uncounted_};
  environment.graphs.resize(model.graphs.size());
  std::vector<int> uses = count_uses(model);
  Twins twins;
  for (size_t index = 0; index < model.graphs.size(); ++index) {
    Graph& graph = model.graphs[index];
    Subgraph& compiled = environment.graphs[index];
    compiled.inputs = make_operands(model, graph.inputs);
    compiled.outputs = make_operands(model, graph.result.inputs);
    for (size_t i = 0; i < compiled.outputs.size(); ++i) {
      const StaticType& declared = graph.declared_outputs[i];
      StaticType& type = compiled.outputs[i].type;
      if (type.element_type == DType::Undefined) type.element_type = declared.element_type;
      if (declared.has_shape) type.has_shape = true, type.shape = declared.shape;
    }
    compiled.steps.reserve(graph.nodes.size());
    for (GraphNode& node : graph.nodes) {
      const Step** twin = twins.first_like(model, node);
      Step& step = compiled.steps.emplace_back(make_step(model, node, hand_over(node)));
      for (ValueId id : node.inputs) {
        if (id == kOmitted || --uses[id] > 0) continue;
        if (model.values[id].is_weight()) model.values[id].constant.reset();
      }
      const Step* prepared = twin && *twin ? *twin : node.prepared;
      prepared ? share_set_up(*prepared, step) : set_up(step, node, environment);
      if (twin && !*twin) *twin = &step;
      step.state->planned_types |= TypeSet(step.static_key_type).bits();
    }
  }
  executable->slot_count = assign_slots(environment.graphs, model.values.size());
  environment.counters = &counters_;
  return executable;
}

}  // namespace onnx_light
