#include "plan/liveness.h"

#include <ranges>
#include <utility>

#include "graph/model.h"

namespace onnx_light {
namespace {

bool is_in_slot(const Operand& operand) { return operand.source == Operand::Source::Slot; }

// Fills `expires`, and `released_slots` with the ids of values, not yet with their slots.
class LastUses {
 public:
  explicit LastUses(int64_t value_count) : values_(value_count) {}

  // Walking backwards, the first read of a value that is met is its last use.
  void find(Subgraph& graph) {
    graph_ = captures_.size();
    captures_.emplace_back();
    for (const Operand& input : graph.inputs) values_[input.id].made_in = graph_;
    for (const Step& step : graph.steps) {
      for (const Operand& output : step.outputs) {
        if (is_in_slot(output)) values_[output.id].made_in = graph_;
      }
    }
    for (Operand& output : graph.outputs | std::views::reverse) {
      output.expires = is_in_slot(output) && is_last_use(output.id);
      if (output.expires) graph.released_slots.push_back(output.id);
    }
    for (Step& step : graph.steps | std::views::reverse) find(step);
    for (const Operand& input : graph.inputs) {
      if (values_[input.id].needed_in != graph_) graph.released_slots.push_back(input.id);
    }
  }

 private:
  struct State {
    int made_in = -1, needed_in = -1;
    int reads = 0;  // By the step at hand.
  };

  bool is_last_use(ValueId id) {
    State& value = values_[id];
    if (std::exchange(value.needed_in, graph_) == graph_) return false;
    if (value.made_in != graph_) captures_[graph_].push_back(id);
    return value.made_in == graph_;
  }

  void find(Step& step) {
    for (const Operand& output : step.outputs) {
      if (is_in_slot(output) && values_[output.id].needed_in != graph_) {
        step.released_slots.push_back(output.id);
      }
    }
    reads_.clear();
    for (const Operand& input : step.inputs) {
      if (is_in_slot(input)) reads_.push_back(input.id);
    }
    for_each_subgraph(*step.node, [&](int64_t index) {
      reads_.insert(reads_.end(), captures_[index].begin(), captures_[index].end());
    });
    for (ValueId id : reads_) ++values_[id].reads;
    for (Operand& input : step.inputs) {
      if (!is_in_slot(input)) continue;
      const State& value = values_[input.id];
      input.expires = value.reads == 1 && value.made_in == graph_ && value.needed_in != graph_;
    }
    for (ValueId id : reads_) {
      values_[id].reads = 0;
      if (is_last_use(id)) step.released_slots.push_back(id);
    }
  }

  std::vector<State> values_;
  std::vector<std::vector<ValueId>> captures_;  // Per graph: what it reads of enclosing graphs.
  std::vector<ValueId> reads_;
  int graph_ = 0;
};

// A slot is used again once it is released, so that a frame is small and stays in the cache.
class Slots {
 public:
  Slots(std::vector<Subgraph>& graphs, int64_t value_count)
      : graphs_(graphs), slots_(value_count) {}

  void assign(Subgraph& graph) {
    for (Operand& input : graph.inputs) write(input);
    for (Step& step : graph.steps) {
      for (Operand& input : step.inputs) read(input);
      for (Operand& output : step.outputs) write(output);
      for_each_subgraph(*step.node, [&](int64_t index) { assign(graphs_[index]); });
      for (int& released : step.released_slots) released = slots_[released];
      for (const Operand& output : step.outputs) {
        if (!is_in_slot(output)) step.released_slots.push_back(output.slot);
      }
      free_.insert(free_.end(), step.released_slots.begin(), step.released_slots.end());
    }
    for (Operand& output : graph.outputs) read(output);
    for (int& released : graph.released_slots) free_.push_back(released = slots_[released]);
  }

  int count = 0;

 private:
  void read(Operand& operand) const {
    if (is_in_slot(operand)) operand.slot = slots_[operand.id];
  }

  void write(Operand& operand) {
    if (free_.empty()) free_.push_back(count++);
    operand.slot = free_.back();
    free_.pop_back();
    if (is_in_slot(operand)) slots_[operand.id] = operand.slot;
  }

  std::vector<Subgraph>& graphs_;
  std::vector<int> slots_, free_;
};

}  // namespace

int assign_slots(std::vector<Subgraph>& graphs, int64_t value_count) {
  LastUses last_uses(value_count);
  for (Subgraph& graph : graphs) last_uses.find(graph);
  Slots slots(graphs, value_count);
  slots.assign(graphs.back());
  return slots.count;
}

}  // namespace onnx_light
