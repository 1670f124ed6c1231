#include "core/liveness.h"

#include <algorithm>

namespace onnx_light {

SlotAssigner::SlotAssigner(const Model& model) : model_(model), slots_(model.values.size(), -1) {}

void SlotAssigner::place(const std::vector<ValueId>& ids, std::vector<Operand>& operands,
                         bool is_written) {
  for (size_t i = 0; i < ids.size(); ++i) {
    if (operands[i].source == Operand::Source::Slot) {
      if (slots_[ids[i]] < 0) slots_[ids[i]] = count_++;
      operands[i].slot = slots_[ids[i]];
    } else if (is_written) {
      operands[i].slot = count_++;
    }
  }
}

std::vector<ValueId> SlotAssigner::values_read(const Node& node) const {
  std::vector<ValueId> ids = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind != Attribute::Kind::Graph) continue;
    for (ValueId id : captures_[attribute.ints[0]]) ids.push_back(id);
  }
  return ids;
}

void SlotAssigner::assign(const Graph& graph, Subgraph& compiled) {
  place(graph.inputs, compiled.inputs, true);
  place(graph.outputs, compiled.outputs, false);
  std::vector<bool> is_local(slots_.size()), is_needed(slots_.size());
  for (ValueId id : graph.inputs) is_local[id] = true;
  for (Step& step : compiled.steps) {
    place(step.node.inputs, step.inputs, false);
    place(step.node.outputs, step.outputs, true);
    for (ValueId id : step.node.outputs) {
      if (id != kOmitted) is_local[id] = true;
    }
  }

  // Walking backwards, the first read of a value that is met is its last use.
  std::vector<ValueId> captures;
  const auto is_last_use = [&](ValueId id) {
    if (id == kOmitted || model_.values[id].is_constant || is_needed[id]) return false;
    is_needed[id] = true;
    if (!is_local[id]) captures.push_back(id);
    return bool(is_local[id]);
  };
  for (size_t i = graph.outputs.size(); i-- > 0;) {
    compiled.outputs[i].expires = is_last_use(graph.outputs[i]);
    if (compiled.outputs[i].expires) compiled.released_slots.push_back(compiled.outputs[i].slot);
  }
  for (auto step = compiled.steps.rbegin(); step != compiled.steps.rend(); ++step) {
    for (size_t i = 0; i < step->outputs.size(); ++i) {
      const ValueId id = step->node.outputs[i];
      if (id == kOmitted || !is_needed[id]) step->released_slots.push_back(step->outputs[i].slot);
    }
    const std::vector<ValueId> read = values_read(step->node);
    for (size_t i = 0; i < read.size(); ++i) {
      if (!is_last_use(read[i])) continue;
      step->released_slots.push_back(slots_[read[i]]);
      if (i < step->inputs.size()) {
        step->inputs[i].expires = std::count(read.begin(), read.end(), read[i]) == 1;
      }
    }
  }
  for (ValueId id : graph.inputs) {
    if (!is_needed[id]) compiled.released_slots.push_back(slots_[id]);
  }
  captures_.push_back(std::move(captures));
}

}  // namespace onnx_light
