// Applying rows of updates to a tensor, with each of the scatter operators' reductions.
#pragma once

#include "kernels/indexing/positions.h"

namespace onnx_light {

enum class Reduction { None, Add, Mul, Max, Min, Mean };

struct Updates {
  const Tensor& values;
  Locator locate;
  int64_t rows, width;
  // The rows form this many equal groups, and two groups never touch the same element.
  int64_t groups;
};

// Updates of one element take effect in their order, whatever the number of threads.
void apply_updates(const NodeScope& scope, const Updates& updates, Reduction reduction,
                   Tensor& target);

// The type in which `type` is reduced. Raises if it cannot be.
DType reduced_as(DType type, Reduction reduction);

}  // namespace onnx_light
