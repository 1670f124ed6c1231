// Turning a model into steps: passes, the choice of kernels, and their set-up.
#pragma once

#include <deque>
#include <unordered_map>

#include "graph/model.h"
#include "plan/executable.h"
#include "plan/options.h"

namespace onnx_light {

// All that it compiles shares its tuning values and counters, so it must outlive them.
class Compiler {
 public:
  explicit Compiler(PlanOptions options);

  // Returns whether any pass changed the model.
  bool optimize(Model& model, int64_t largest_folded_bytes = INT64_MAX);
  // The model loses its weights, each as soon as its last reader is set up.
  std::unique_ptr<Executable> compile(Model& model);

  const PlanOptions& options() const { return options_; }
  const Counters& counters() const { return counters_; }
  const std::deque<KernelState>& kernels() const { return kernels_; }

 private:
  KernelState& state_of(const GraphNode& node);
  Step make_step(const Model& model, const GraphNode& node,
                 std::shared_ptr<const Node> kernels_view);
  void set_up(Step& step, const GraphNode& node, const Environment& environment) const;
  std::vector<Value> evaluate(const Model& model, const GraphNode& node);

  PlanOptions options_;
  Counters counters_, uncounted_;
  std::deque<KernelState> kernels_;
  std::unordered_map<const KernelDef*, KernelState*> states_;
};

}  // namespace onnx_light
