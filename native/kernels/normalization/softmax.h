// Softmax and its relatives, for the operators and for other kernels.
#pragma once

#include "kernels/reduction/axis_split.h"
#include "kernels/reduction/fold.h"

namespace onnx_light {

class Tensor;

// The softmax of one row that is not empty; `y` may be `x`. It returns the row's maximum: if that
// is -infinity, everything was masked, and `y` is NaN.
OL_SIMD_DECLARE(float softmax_row(const float* x, float* y, int64_t length));

// Of a FLOAT or DOUBLE tensor, in parallel. `y` may share the memory of `x`.
void softmax(const NodeScope& scope, const Tensor& x, AxisSplit split, Tensor& y);
void log_softmax(const NodeScope& scope, const Tensor& x, AxisSplit split, Tensor& y);

// The lines of Softmax, LogSoftmax and Hardmax, which span several axes before opset 13.
AxisSplit softmax_lines(const NodeScope& scope, const Shape& shape);

FoldLoops log_sum_exp_loops(DType type, Isa isa);

}  // namespace onnx_light
