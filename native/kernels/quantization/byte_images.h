// Channels-last images of bytes under a sliding window, for convolution and pooling.
#pragma once

#include "kernels/convolution/window.h"

namespace onnx_light {

Tensor to_channels_last(const NodeScope& scope, const Tensor& x);
Tensor to_channels_first(const NodeScope& scope, const Tensor& x);

// With so wide a border that every window lies inside.
class PaddedImages {
 public:
  PaddedImages(const NodeScope& scope, const Tensor& x, const Window& window, uint8_t border);

  const Tensor& values() const { return values_; }
  int64_t slack() const { return slack_; }  // Bytes that may be read past them.
  // In elements: where each output's window starts,
  Tensor corners() const;
  // and, from there, where its taps are. The second gives only the first tap of each last axis.
  Tensor taps() const { return offsets(window_.kernel, window_.dilations, false); }
  Tensor tap_rows() const;

 private:
  Tensor offsets(const Shape& counts, const Shape& steps, bool of_each_image) const;

  const Window& window_;
  Tensor values_;
  int64_t slack_ = 0;
};

}  // namespace onnx_light
