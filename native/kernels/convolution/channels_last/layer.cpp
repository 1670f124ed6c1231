#include "kernels/convolution/channels_last/layer.h"

#include <algorithm>

#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

// With fewer channels or filters, Winograd's transforms cost more than they save.
constexpr int64_t kFewestToTransform = 16;
// Transformed weights are four times the size, which deeper layers pay only for a known gain.
constexpr int64_t kMostToTransformBlindly = 512 * 512;

bool expects_squares(const Shape& weights, const Shape& y) {
  if (y.size() != 4 || y[1] < 0 || y[2] < 0) {
    return weights[0] * weights[1] <= kMostToTransformBlindly;
  }
  return suits_squares(std::max<int64_t>(y[0], 1), y[1], y[2]);
}

// In elements that are copied in the same time.
double depthwise_work(const Sweep& s) { return 0.25 * window_count(s) * s.channels * tap_count(s); }

}  // namespace

bool has_square_form(const Node& conv, const Shape& w) {
  const auto is_one = [&](std::string_view name) {
    return conv.get_ints(name).empty() || conv.get_ints(name) == Shape{1, 1};
  };
  return spatial_shape(w) == Shape{3, 3} && is_one("strides") && is_one("dilations") &&
         conv.get_int("group", 1) == 1 && std::min(w[0], w[1]) >= kFewestToTransform;
}

ConvLayer::ConvLayer(const NodeScope& scope, Node node, const Tensor& w, const Tensor* bias,
                     const Shape& result)
    : node_(std::move(node)),
      activation_(Activation::of(scope.isa(), node_)),
      weights_shape_(w.shape()) {
  const int64_t groups = node_.get_int("group", 1);
  padding_ = Tensor::zeros(DType::Float, {w.dim(1), groups});
  if (w.dim(1) == 1 && w.dim(0) == groups) {
    pack_depthwise(scope, w, bias);
    return;
  }
  panels_ = FilterPanels(scope, w, groups);
  bias_ = panels_.by_slots(bias);
  if (has_square_form(node_, w.shape()) && expects_squares(w.shape(), result)) {
    transformed_ = panels_.transformed(scope.isa());
  }
}

void ConvLayer::pack_depthwise(const NodeScope& scope, const Tensor& w, const Tensor* bias) {
  const int64_t channels = w.dim(0), taps = w.size() / channels;
  const int64_t pitch = round_up(channels, OL_SIMD(scope.isa(), panel_shape)().lanes);
  const Tensor rows = transpose(scope, w.reshaped({channels, taps}), {1, 0});
  depthwise_ = Tensor::zeros(DType::Float, {taps, pitch});
  for (int64_t tap = 0; tap < taps; ++tap) {
    std::copy_n(rows.data<float>() + tap * channels, channels,
                depthwise_.data<float>() + tap * pitch);
  }
  bias_ = Tensor::zeros(DType::Float, {pitch});
  if (bias) std::copy_n(bias->data<float>(), channels, bias_.data<float>());
}

ConvShapes ConvLayer::shapes(const Shape& x) const {
  return ConvShapes(node_, channels_first_shape(x), weights_shape_);
}

bool ConvLayer::uses_squares(const Shape& y) const {
  return transformed_.defined() && suits_squares(y[0], y[1], y[2]);
}

PixelConvolution ConvLayer::problem(const ConvShapes& s) const {
  Sweep sweep = sweep_of(s.window, s.batch, s.groups * s.channels, s.groups * s.filters);
  sweep.padding = padding_.data<float>();
  return {sweep,
          {nullptr, bias_.data<float>(), nullptr, activation_.minimum, activation_.maximum},
          activation_ && !activation_.clamps ? &activation_ : nullptr};
}

void ConvLayer::run(const NodeScope& scope, const PixelConvolution& problem) const {
  const Sweep& s = problem.sweep;
  if (window_count(s) == 0) return;
  if (depthwise_.defined()) return run_depthwise(scope, problem);
  if (!uses_squares({s.images, s.rows.output, s.columns.output}) ||
      !multiply_squares(scope, problem, transformed_)) {
    multiply_windows(scope, problem, panels_);
  }
}

// Going down a strip finds the rows above in the L1 cache, where going along a row would not.
void ConvLayer::run_strips(const NodeScope& scope, const PixelConvolution& problem,
                           StripLoop loop) const {
  const Sweep& s = problem.sweep;
  const int64_t height = s.rows.output, width = s.columns.output, rows = height > 8 ? 7 : 4;
  const int64_t down = ceil_div(height, rows), across = ceil_div(width, kStripWidth);
  share_out(scope, s.images * down * across, depthwise_work(s), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t top = i / across % down * rows, left = i % across * kStripWidth;
      const PixelStrip strip{i / across / down, top, std::min(rows, height - top), left,
                             std::min<int64_t>(kStripWidth, width - left)};
      loop(s, strip, depthwise_.data<float>(), problem.results);
      for (int64_t row = top; problem.activation && row < top + strip.rows; ++row) {
        problem.activate((strip.image * height + row) * width + left, strip.columns, 0, s.channels);
      }
    }
  });
}

void ConvLayer::run_depthwise(const NodeScope& scope, const PixelConvolution& problem) const {
  const Sweep& s = problem.sweep;
  if (const StripLoop loop = OL_SIMD(scope.isa(), strip_loop)(s)) {
    return run_strips(scope, problem, loop);
  }
  const int64_t pixels = window_count(s);
  const auto filter = [&](const PixelTiles& tiles, int64_t first, int64_t count) {
    OL_SIMD(scope.isa(), filter_channels)(tiles, s.channels, depthwise_.data<float>(),
                                          problem.results);
    problem.activate(first, count, 0, s.channels);
  };
  share_out(
      scope, ceil_div(pixels, kTilePixels), depthwise_work(s), [&](int64_t begin, int64_t end) {
        for_tiles(scope.isa(), s, begin * kTilePixels, std::min(end * kTilePixels, pixels), filter);
      });
}

}  // namespace onnx_light
