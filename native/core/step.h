// The executor's form of a graph. Kernels do not include this.
#pragma once

#include <atomic>
#include <memory>

#include "core/context.h"
#include "core/error.h"
#include "core/registry.h"

namespace onnx_light {

// One kernel within one plan.
struct KernelState {
  const KernelDef* definition = nullptr;
  int64_t tuning[kDTypeCount][KernelDef::kMaxParameters];
  uint32_t planned_types = 0;
  std::atomic<uint32_t> executed_types{0};
};

// Where a value is found. Each run has one frame of slots, which its subgraphs share.
struct Operand {
  enum class Source : uint8_t { Omitted, Slot, Constant, Dropped };
  Source source = Source::Omitted;
  bool expires = false;  // Nothing reads the slot after this.
  int slot = 0;
  Value constant;
  StaticType type;
  ValueId id = kOmitted;

  const Value& in(const Value* frame) const {
    return source == Source::Slot ? frame[slot] : constant;
  }
};

struct Step {
  std::shared_ptr<const Node> node;
  KernelState* state = nullptr;
  std::shared_ptr<const Kernel> kernel;  // Null for a plain function.
  DType static_key_type = DType::Undefined;
  std::vector<Operand> inputs, outputs;
  std::vector<int> released_slots;
  std::vector<int> sources;  // The model's nodes that it stands for.
};

struct Subgraph {
  std::vector<Operand> inputs, outputs;
  std::vector<Step> steps;
  std::vector<int> released_slots;  // When it returns.
};

struct Counters {
  std::atomic<int64_t> parallel_regions{0}, tasks{0}, tiles{0};
};

struct Environment {
  int threads = 1;
  Isa isa = Isa::Baseline;
  std::vector<Subgraph> graphs;
  Counters* counters = nullptr;
};

// `count` values, all none, in memory from the pool.
class Frame {
 public:
  explicit Frame(int64_t count);
  ~Frame();
  Frame(const Frame&) = delete;
  Value* data() { return memory_.data(); }

 private:
  int64_t count_;
  Scratch<Value> memory_;
};

// Runs `action`, and names the node in whatever it raises.
template <class Action>
void naming_node(const Node& node, Action action) {
  try {
    action();
  } catch (Error& error) {
    error.prepend(node.label);
    throw;
  }
}

// While one exists, it is told of each step that its thread runs, those of subgraphs included.
class StepObserver {
 public:
  StepObserver();
  StepObserver(const StepObserver&) = delete;
  virtual ~StepObserver();
  virtual void before(const Step& step, const Value* frame) = 0;
  virtual void after(const Step& step, const Value* frame) = 0;  // Its values are still there.
};

void require_accepted(const Step& step, DType key_type);
// Returns the key type that it ran with.
DType run_step(const Environment& environment, const Step& step, Value* frame);
void run_graph(const Environment& environment, const Subgraph& graph, Value* frame,
               std::vector<Value>& inputs, std::vector<Value>& outputs);

}  // namespace onnx_light
