#pragma once

#include "kernels/shape/arguments.h"

namespace onnx_light {

// Fills `y` with, from each outer slice of `x`, the `count` inner rows that start at `positions`.
void gather_along_axis(const NodeScope& scope, const Tensor& x, const AroundAxis& axis,
                       const int64_t* positions, int64_t count, Tensor& y);

}  // namespace onnx_light
