// A model made ready to run.
#pragma once

#include <mutex>

#include "plan/compiler.h"

namespace onnx_light {

// It has generic steps, which take any feeds that fit the declared inputs. Where sizes are left
// open, the first few sets of shapes that it is fed get steps of their own. These are never
// evicted: a decoder, whose shapes change on every call, soon stops paying for them, and the same
// feeds always give the same bits.
class Plan {
 public:
  static constexpr int kMostBindings = 8;

  Plan(Model model, PlanOptions options);

  // Threads may call it at once.
  const Executable& executable_for(const std::vector<Value>& inputs) const;
  const Executable& generic() const { return *generic_; }

  const Counters& counters() const { return compiler_.counters(); }
  void for_each_kernel(FunctionRef<void(const KernelState&)> visit) const;
  const std::string& name_of(ValueId id) const;

 private:
  struct Binding {
    Shape sizes;
    std::unique_ptr<Executable> executable;  // Null if knowing them changes nothing.
  };

  Shape open_sizes(const std::vector<Value>& inputs) const;
  const Executable* find(const Shape& sizes, int count) const;

  mutable Compiler compiler_;
  Model model_;  // As the generic steps have it.
  std::unique_ptr<Executable> generic_;
  bool binds_ = false;

  mutable std::mutex mutex_;  // Over the compiler, and adding a binding.
  mutable Binding bindings_[kMostBindings];
  mutable std::atomic<int> binding_count_{0};
};

}  // namespace onnx_light
