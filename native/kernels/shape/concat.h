// Joining and parting tensors along an axis, for Concat, Split and their forms for sequences.
#pragma once

#include "core/context.h"

namespace onnx_light {

// With `new_axis` the tensors are stacked along an axis that they do not have.
Tensor concatenate(const NodeScope& scope, int64_t count,
                   FunctionRef<const Tensor&(int64_t)> tensor_at, int64_t axis, bool new_axis);

// Hands `count` parts to `take`, in order; they are filled by the time that it returns. `axis` must
// be in [0, rank). Parts that are contiguous in `whole` are views of it.
void split(const NodeScope& scope, const Tensor& whole, int64_t axis, int64_t count,
           FunctionRef<int64_t(int64_t)> extent_of, FunctionRef<void(int64_t, Tensor)> take);

}  // namespace onnx_light
