// Reductions over any set of axes, for the operators and for other kernels.
#pragma once

#include "core/context.h"
#include "kernels/reduction/fold.h"

namespace onnx_light {

// Reduced axes stay, with length 1. `axes` are distinct and not negative. `x` is not empty, and is
// FLOAT or DOUBLE, or for a fold alone any type of fold_loops. The result does not depend on the
// thread count.
Tensor fold_axes(const NodeScope& scope, const Tensor& x, const Shape& axes, Fold fold,
                 Finish finish = Finish::None);

// The same for every type that the Reduce operators take, and for empty sets. A mean or a norm is
// right even where the sum behind it overflows or underflows.
Tensor reduce_axes(const NodeScope& scope, const Tensor& x, const Shape& axes, Fold fold,
                   Finish finish = Finish::None);

// first, first + 1, ..., end - 1
Shape axis_range(int64_t first, int64_t end);

}  // namespace onnx_light
