// The rule of Reshape, for kernels that include one.
#pragma once

#include "core/node.h"

namespace onnx_light {

// What `wanted` makes of the shape `from`, given the node's `allowzero`. Raises unless it fits.
Shape reshaped_shape(const Node& node, const Shape& from, const Shape& wanted);

}  // namespace onnx_light
