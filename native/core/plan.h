// A model made ready to run.
#pragma once

#include "core/graph.h"
#include "core/step.h"

namespace onnx_light {

struct TuningValue {
  std::string kernel;
  DType type;
  std::string parameter;
  int64_t value;
};

class Plan {
 public:
  // Folds constants, runs the rewrite passes and sets every kernel up.
  Plan(Model model, int threads, Isa isa, std::vector<TuningValue> tuning);

  // Consumes `inputs`. No output shares memory with anything else. Threads may call it at once.
  void run(std::vector<Value>& inputs, std::vector<Value>& outputs) const;

  const Counters& counters() const { return environment_.counters; }
  const std::vector<std::unique_ptr<KernelState>>& kernels() const { return kernels_; }

 private:
  KernelState& state_of(const Node& node);
  Step make_step(const Model& model, Node node);
  void set_up(Step& step);
  void fold_constants(Model& model);
  void fold(Model& model, const Node& node);
  void compile(Model& model);
  void detach(Value& value) const;

  Environment environment_;
  std::vector<TuningValue> tuning_;
  std::vector<std::unique_ptr<KernelState>> kernels_;
  int slot_count_ = 0;
};

// A plan with its inputs, for timing.
class BoundPlan {
 public:
  BoundPlan(std::vector<const Plan*> plans, std::vector<std::vector<Value>> inputs);

  // Seconds per iteration, each of which runs every data set. There is at least one.
  std::vector<double> time(int64_t max_iterations, double max_seconds);
  // Those of the last iteration, per data set.
  const std::vector<std::vector<Value>>& outputs() const { return outputs_; }

 private:
  std::vector<const Plan*> plans_;  // Data sets that override different initialisers differ here.
  std::vector<std::vector<Value>> inputs_, outputs_;
  std::vector<Value> arguments_;
};

}  // namespace onnx_light
