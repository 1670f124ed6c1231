// The geometry of a window that slides over the spatial axes of an N x C x ... tensor.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

// Each Shape has one entry per spatial axis.
struct Window {
  // From the node's strides, dilations, pads, auto_pad and ceil_mode.
  static Window sliding(const Node& node, const Shape& input, const Shape& kernel);
  // For ConvTranspose and MaxUnpool: the window that slides over their result, and has their input
  // as its `output`.
  static Window transposed(const Node& node, const Shape& input, const Shape& kernel);

  int64_t rank() const { return input.size(); }
  int64_t extent(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // Whether every output reads just the input at its own position.
  bool is_pointwise() const;

  Shape input, output, kernel, strides, dilations, pads_before, pads_after;

 private:
  Window(const Node& node, const Shape& kernel);
};

// The axes after N and C, of which there must be some.
Shape spatial_shape(const Shape& shape);
Shape with_batch(int64_t batch, int64_t channels, const Shape& spatial);
// From N x D1 x ... x C to N x C x D1 x ..., and back.
Shape channels_first_shape(const Shape& shape);
Shape channels_last_shape(const Shape& shape);
// The permutations that do the same to a tensor.
Shape to_first_order(int64_t rank);
Shape to_last_order(int64_t rank);

// Steps a row-major index over the first `rank` axes of `shape`; false once it has wrapped around.
inline bool advance(Shape& index, const Shape& shape, int64_t rank) {
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace onnx_light
