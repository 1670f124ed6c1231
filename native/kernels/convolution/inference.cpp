// The types and shapes of what slides a window over an image, or resizes one.
#include "graph/inference.h"

#include <cmath>

#include "kernels/convolution/channels_last/chain.h"
#include "kernels/convolution/conv.h"
#include "kernels/convolution/window.h"

namespace onnx_light {
namespace {

bool is_known(const Shape& sizes) {
  for (int64_t size : sizes) {
    if (size < 0) return false;
  }
  return true;
}

// A window of stride 1 that keeps one size keeps them all, so a probe tells which symbols stay.
Shape slid_over(const Node& node, const Shape& input, const Shape& kernel) {
  constexpr int64_t kProbe = 1 << 20;
  if (!is_known(kernel)) return Shape::filled(input.size(), -1);
  Shape probe = input;
  for (int64_t& size : probe) size = size < 0 ? kProbe : size;
  Window window = Window::sliding(node, probe, kernel);
  for (int64_t axis = 0; axis < input.size(); ++axis) {
    const bool keeps = window.output[axis] == kProbe && window.strides[axis] == 1;
    if (input[axis] < 0) window.output[axis] = keeps ? input[axis] : -1;
  }
  return window.output;
}

bool has_channels_last(const Inference& f) { return f.node.op_type.starts_with("ChannelsLast"); }

// With its channels first, however the node takes it.
Shape input_like(const Inference& f, int64_t rank) {
  if (!f.has_shape(0)) return Shape::filled(rank, -1);
  return has_channels_last(f) ? channels_first_shape(f.shape(0)) : f.shape(0);
}

Shape image(const Inference& f, int64_t batch, int64_t channels, const Shape& spatial) {
  const Shape shape = with_batch(batch, channels, spatial);
  return has_channels_last(f) ? channels_last_shape(shape) : shape;
}

std::optional<Shape> convolved(const Inference& f, int weights) {
  if (!f.has_shape(weights) || f.node.get_int("channels_last", 0)) return {};
  const Shape &w = f.shape(weights), x = input_like(f, w.size());
  return image(f, x[0], w[0], slid_over(f.node, spatial_shape(x), spatial_shape(w)));
}

void conv(Inference& f, DType type, int weights = 1) {
  f.set_type(0, type);
  if (const auto shape = convolved(f, weights)) f.set_shape(0, *shape);
}

void fused_conv(Inference& f) {
  if (!f.has_input(kConvAddend)) return conv(f, f.type(0));
  const auto shape = convolved(f, 1);
  if (shape && f.has_shape(kConvAddend)) f.set_shape(0, f.broadcast(*shape, f.shape(kConvAddend)));
}

void conv_chain(Inference& f) {
  f.set_type(0, f.type(0));
  const Shape x = input_like(f, 4);
  Shape spatial = spatial_shape(x), w;
  int index = 0;
  for (const Node& layer : layers_of(f.node)) {
    w = f.shape(weights_input(index++));
    spatial = slid_over(layer, spatial, spatial_shape(w));
  }
  const Shape y = image(f, x[0], w[0], spatial);
  f.set_shape(0, f.has_input(kConvAddend) ? f.broadcast(y, f.shape(kConvAddend)) : y);
}

void conv_transpose(Inference& f) {
  f.set_type(0, f.type(0));
  if (!f.has_shape(1)) return;
  const Shape &w = f.shape(1), x = input_like(f, w.size());
  const Shape input = spatial_shape(x), kernel = spatial_shape(w);
  const int64_t groups = f.node.get_int("group", 1);
  f.set_shape(
      0, image(f, x[0], w[1] < 0 || groups < 1 ? -1 : checked_mul(w[1], groups),
               is_known(input) && is_known(kernel) ? Window::transposed(f.node, input, kernel).input
                                                   : Shape::filled(input.size(), -1)));
}

void pool(Inference& f) {
  f.set_type(0, f.type(0)), f.set_type(1, DType::Int64);
  if (f.node.get_int("channels_last", 0)) return;
  const Shape &kernel = f.node.get_ints("kernel_shape"), x = input_like(f, kernel.size() + 2);
  const Shape spatial = slid_over(f.node, spatial_shape(x), kernel);
  f.set_shape(0, image(f, x[0], x[1], spatial));
}

// Only whole factors and plain sizes, which leave nothing to rounding.
void resize(Inference& f) {
  f.set_type(0, f.type(0));
  if (!f.has_shape(0)) return;
  const Shape& x = f.shape(0);
  Shape shape = Shape::filled(x.size(), -1);
  const bool is_plain =
      !f.node.has("axes") &&
      f.node.get_string("keep_aspect_ratio_policy", "stretch") == "stretch" &&
      f.node.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  const Tensor* scales = f.constant(f.node.opset < 11 || f.node.is("Upsample") ? 1 : 2);
  const auto sizes = f.entries(3);
  for (int64_t axis = 0; is_plain && axis < x.size(); ++axis) {
    if (sizes && sizes->size() == x.size()) {
      if ((*sizes)[axis] >= 0 || is_symbol((*sizes)[axis])) shape[axis] = (*sizes)[axis];
    } else if (!f.has_input(3) && scales && scales->size() == x.size()) {
      const double scale = scales->view(axis, {}).to_double();
      const bool is_whole = scale >= 1 && scale == std::floor(scale) && x[axis] * scale < 1 << 24;
      if (scale == 1 || (is_whole && x[axis] >= 0)) shape[axis] = x[axis] * int64_t(scale);
    }
  }
  f.set_shape(0, shape);
}

OL_INFER("", "Conv", [](Inference& f) { conv(f, f.type(0)); });
OL_INFER("", "ConvInteger", [](Inference& f) { conv(f, DType::Int32); });
OL_INFER("", "QLinearConv", [](Inference& f) { conv(f, f.type(7), 3); });
OL_INFER("", "ConvTranspose", conv_transpose);
OL_INFER("", "AveragePool LpPool MaxPool", pool);
OL_INFER("", "Resize Upsample", resize);
OL_INFER(kInternalDomain, "Conv ChannelsLastConv", fused_conv);
OL_INFER(kInternalDomain, "ChannelsLastConvChain", conv_chain);
OL_INFER(kInternalDomain, "ChannelsLastConvTranspose", conv_transpose);
OL_INFER(kInternalDomain, "ChannelsLastAveragePool ChannelsLastMaxPool", pool);
OL_INFER("com.microsoft", "FusedConv", [](Inference& f) { conv(f, f.type(0)); });
OL_INFER("com.microsoft", "QLinearConv", [](Inference& f) { conv(f, f.type(7), 3); });
OL_INFER("com.microsoft", "QLinearAveragePool", pool);

}  // namespace
}  // namespace onnx_light
