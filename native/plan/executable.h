// The steps of a model, for all the shapes that it declares or for one set of them.
#pragma once

#include "core/step.h"

namespace onnx_light {

struct Executable {
  // Consumes `inputs`. No output shares memory with anything else. Threads may call it at once.
  void run(std::vector<Value>& inputs, std::vector<Value>& outputs) const;
  // Calls `visit` on the steps in their order, those of a subgraph right after its holder.
  void for_each_step(FunctionRef<void(const Step&, int depth)> visit) const;

  Environment environment;
  int slot_count = 0;
};

}  // namespace onnx_light
