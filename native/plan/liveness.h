// Gives each value a slot in the frame, and finds the step after which it is no longer needed.
#pragma once

#include "core/step.h"

namespace onnx_light {

// `graphs` are in the model's order. Returns the number of slots.
int assign_slots(std::vector<Subgraph>& graphs, int64_t value_count);

}  // namespace onnx_light
