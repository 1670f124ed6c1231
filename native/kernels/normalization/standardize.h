// Statistics over any axes of a FLOAT or DOUBLE tensor, and applying them to it.
#pragma once

#include "core/context.h"

namespace onnx_light {

// Of the tensor's type and rank, with length 1 on the reduced axes. NaN for an empty set.
struct Statistics {
  Tensor mean, variance;
};

// `axes` are distinct and not negative.
Statistics measure_statistics(const NodeScope& scope, const Tensor& x, const Shape& axes);

// Three tensors of one type and size.
struct Rescaling {
  Tensor mean, factor, offset;
};

// y = (x - mean) * factor + offset. The three are read as having `shape`, which broadcasts to that
// of `x`. `y` may share the memory of `x`.
void rescale(const NodeScope& scope, const Tensor& x, const Rescaling& by, const Shape& shape,
             Tensor& y);

}  // namespace onnx_light
