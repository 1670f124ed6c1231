// Conv over channels-last images. The layout pass makes it, from nodes whose weights and bias are
// constants of fitting shapes.
#include "kernels/convolution/conv.h"

#include <algorithm>

#include "kernels/convolution/channels_last/products.h"
#include "kernels/convolution/convolve.h"
#include "kernels/quantization/byte_images.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

// With fewer channels or filters, Winograd's transforms cost more than they save.
constexpr int64_t kFewestToTransform = 16;
// Transformed weights are four times the size, which deeper layers pay only for a known gain.
constexpr int64_t kMostToTransformBlindly = 512 * 512;

class Conv : public Kernel {
 public:
  explicit Conv(Setup& setup)
      : activation_(Activation::of(setup)), weights_shape_(setup.constant(1)->shape()) {
    const Tensor& w = *setup.constant(1);
    const int64_t groups = setup.node().get_int("group", 1);
    padding_ = Tensor::zeros(DType::Float, {w.dim(1), groups});
    if (w.dim(1) == 1 && w.dim(0) == groups) {
      pack_depthwise(setup, w);
    } else {
      panels_ = FilterPanels(setup, w, groups);
      bias_ = panels_.by_slots(setup.constant(2));
      if (expects_squares(setup)) transformed_ = panels_.transformed(setup.isa());
    }
    setup.drop_constant(1);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const ConvShapes shapes(ctx.node(), channels_first_shape(x.shape()), weights_shape_);
    const Shape shape = channels_last_shape(shapes.result());
    const Tensor* addend = ctx.optional_input(kConvAddend);
    const bool adds_later = addend && addend->shape() != shape;
    const bool tries_squares =
        transformed_.defined() && suits_squares(shape[0], shape[1], shape[2]);
    Tensor& y = tries_squares || adds_later
                    ? ctx.output(0, DType::Float, shape)
                    : ctx.output_in_place(0, DType::Float, shape, {kConvAddend});
    PixelConvolution problem{sweep_of(shapes.window, x, y, padding_),
                             {y.data<float>(), bias_.data<float>()}};
    if (!adds_later) {
      if (addend) problem.results.addend = addend->data<float>();
      problem.results.minimum = activation_.minimum, problem.results.maximum = activation_.maximum;
      if (activation_ && !activation_.clamps) problem.activation = &activation_;
    }
    if (y.size() > 0 && !(tries_squares && multiply_squares(ctx, problem, transformed_))) {
      panels_.defined() ? multiply_windows(ctx, problem, panels_) : run_depthwise(ctx, problem);
    }
    if (adds_later) finish_by_broadcasting(ctx, y, activation_);
  }

 private:
  void pack_depthwise(const Setup& setup, const Tensor& w) {
    const int64_t channels = w.dim(0), taps = w.size() / channels;
    const int64_t pitch = round_up(channels, OL_SIMD(setup.isa(), panel_shape)().lanes);
    const Tensor rows = transpose(setup, w.reshaped({channels, taps}), {1, 0});
    depthwise_ = Tensor::zeros(DType::Float, {taps, pitch});
    for (int64_t tap = 0; tap < taps; ++tap) {
      std::copy_n(rows.data<float>() + tap * channels, channels,
                  depthwise_.data<float>() + tap * pitch);
    }
    bias_ = Tensor::zeros(DType::Float, {pitch});
    if (const Tensor* bias = setup.constant(2)) {
      std::copy_n(bias->data<float>(), channels, bias_.data<float>());
    }
  }

  bool expects_squares(const Setup& setup) const {
    const auto is_one = [&](std::string_view name) {
      const Shape& values = setup.node().get_ints(name);
      return values.empty() || values == Shape{1, 1};
    };
    if (spatial_shape(weights_shape_) != Shape{3, 3} || !is_one("strides") ||
        !is_one("dilations") || panels_.groups > 1 ||
        std::min(panels_.channels, panels_.filters) < kFewestToTransform) {
      return false;
    }
    const Shape& y = setup.output_type(0).shape;
    if (y.size() == 4 && y[1] >= 0 && y[2] >= 0) {
      return suits_squares(std::max<int64_t>(y[0], 1), y[1], y[2]);
    }
    return panels_.channels * panels_.filters <= kMostToTransformBlindly;
  }

  void run_depthwise(const Context& ctx, const PixelConvolution& problem) const {
    const Sweep& s = problem.sweep;
    const auto filter = [&](const PixelTiles& tiles, int64_t first, int64_t count) {
      OL_SIMD(ctx.isa(), filter_channels)(tiles, s.channels, depthwise_.data<float>(),
                                          problem.results);
      problem.activate(first, count, 0, s.channels);
    };
    share_out(ctx, ceil_div(window_count(s), kTilePixels),
              0.25 * window_count(s) * s.channels * tap_count(s), [&](int64_t begin, int64_t end) {
                for_tiles(ctx.isa(), s, begin * kTilePixels,
                          std::min(end * kTilePixels, window_count(s)), filter);
              });
  }

  Activation activation_;
  Shape weights_shape_;
  Tensor padding_, bias_;
  // The weights are either `depthwise_`, or `panels_` and perhaps also `transformed_`.
  Tensor depthwise_;
  FilterPanels panels_, transformed_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("ChannelsLastConv", 1))
                .domain(kInternalDomain)
                .tuned_as("Conv")
                .types(DType::Float)
                .create<Conv>());

}  // namespace
}  // namespace onnx_light
