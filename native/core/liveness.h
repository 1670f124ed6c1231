// Gives each value a slot in the frame, and finds the step after which it is no longer needed.
#pragma once

#include "core/graph.h"
#include "core/step.h"

namespace onnx_light {

class SlotAssigner {
 public:
  explicit SlotAssigner(const Model& model);
  // Call it on the model's graphs in their order.
  void assign(const Graph& graph, Subgraph& compiled);
  int count() const { return count_; }

 private:
  void place(const std::vector<ValueId>& ids, std::vector<Operand>& operands, bool is_written);
  std::vector<ValueId> values_read(const Node& node) const;

  const Model& model_;
  std::vector<int> slots_;
  std::vector<std::vector<ValueId>> captures_;  // Per graph: what it reads of enclosing graphs.
  int count_ = 0;
};

}  // namespace onnx_light
