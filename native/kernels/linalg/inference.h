#pragma once

#include "graph/inference.h"

namespace onnx_light {

// That of numpy.matmul on two inputs, if their ranks are known.
std::optional<Shape> product_shape(const Inference& f, int a_index, int b_index);

}  // namespace onnx_light
