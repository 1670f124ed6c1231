// One convolution over channels-last images, with its weights packed.
#pragma once

#include "kernels/convolution/channels_last/products.h"
#include "kernels/convolution/convolve.h"

namespace onnx_light {

class ConvLayer {
 public:
  // `result` is the expected shape of its result, with negative sizes where they are open.
  ConvLayer(const NodeScope& scope, Node node, const Tensor& weights, const Tensor* bias,
            const Shape& result);

  ConvShapes shapes(const Shape& x) const;
  const Activation& activation() const { return activation_; }
  // If so, the addend must not be the result's memory.
  bool uses_squares(const Shape& result) const;

  // With the bias and the activation. The caller points it at its images.
  PixelConvolution problem(const ConvShapes& shapes) const;
  void run(const NodeScope& scope, const PixelConvolution& problem) const;

 private:
  void pack_depthwise(const NodeScope& scope, const Tensor& weights, const Tensor* bias);
  void run_strips(const NodeScope& scope, const PixelConvolution& problem, StripLoop loop) const;
  void run_depthwise(const NodeScope& scope, const PixelConvolution& problem) const;

  Node node_;
  Activation activation_;
  Shape weights_shape_;
  Tensor padding_, bias_;
  // The weights are either `depthwise_`, or `panels_` and perhaps also `transformed_`.
  Tensor depthwise_;
  FilterPanels panels_, transformed_;
};

// Whether Winograd's method could serve, on an image that is large enough.
bool has_square_form(const Node& conv, const Shape& weights);

}  // namespace onnx_light
