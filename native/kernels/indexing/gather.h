// Gathering rows from positions that are already checked.
#pragma once

#include "kernels/indexing/positions.h"
#include "kernels/shape/arguments.h"

namespace onnx_light {

// Fills `y` with `rows` rows of `x`, each of `width` elements.
void gather_located(const NodeScope& scope, const Tensor& x, Locator locate, int64_t rows,
                    int64_t width, Tensor& y);

// Fills `y` with, from each outer slice of `x`, the `count` inner rows that start at `positions`.
void gather_along_axis(const NodeScope& scope, const Tensor& x, const AroundAxis& axis,
                       const int64_t* positions, int64_t count, Tensor& y);

}  // namespace onnx_light
