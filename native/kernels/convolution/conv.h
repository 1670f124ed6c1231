// What Conv of the internal domain, and its channels-last form, take beyond ONNX's.
#pragma once

#include "kernels/elementwise/activation.h"

namespace onnx_light {

class GraphEditor;

// An input that is added to the result, broadcasting if need be. Then comes an `activation`.
inline constexpr int kConvAddend = 3;

// Folds into a FLOAT Conv of ONNX's domain what follows it, as far as it can.
void fuse_conv_epilogue(GraphEditor& graph, Node& conv);

// For an addend that has not the result's shape: makes output 0 from the bare convolution.
void finish_by_broadcasting(Context& ctx, const Tensor& sums, const Activation& activation);

}  // namespace onnx_light
