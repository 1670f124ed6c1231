// ConvInteger and QLinearConv. With the channels last, a window's taps are runs of bytes, so the
// product reads them where they lie.
#include "kernels/quantization/quantized_conv.h"

#include <algorithm>

#include "core/strided.h"
#include "kernels/convolution/convolve.h"
#include "kernels/quantization/byte_images.h"
#include "kernels/quantization/byte_product.h"
#include "kernels/quantization/byte_winograd.h"
#include "kernels/quantization/code_arithmetic.h"
#include "kernels/quantization/dot_products.h"

namespace onnx_light {
namespace {

Tensor per_filter(const NodeScope& scope, const Tensor& values, const char* name, int64_t filters,
                  DType type) {
  OL_CHECK(values.size() == 1 || values.shape() == Shape{filters}, name, " of shape ",
           values.shape(), " must hold one value, or one per filter");
  return broadcast_to(scope, scope.cast(values, type).reshaped({values.size()}), {filters});
}

// With fewer, transforming the filters costs more than it saves.
constexpr int64_t kFewestWinogradOutputs = 25;

void convolve_by_tiles(const NodeScope& scope, const Tensor& padded, int32_t zero_point,
                       const ByteWeights& weights, const ByteResult& result) {
  const Isa isa = scope.isa();
  const uint8_t flip = unsigned_flip(padded.dtype());
  const ByteWinograd p{padded.raw<uint8_t>(), padded.dim(1),     padded.dim(2), padded.dim(3), flip,
                       zero_point + flip,     weights.matrix(0), result};
  const int64_t tiles = padded.dim(0) * ((p.height - 1) / 2) * ((p.width - 1) / 2);
  const int64_t width = OL_SIMD(isa, byte_panel_width)(), panels = ceil_div(p.b.n, width);
  const int64_t threads = scope.threads();
  const GemmTuning tuning = GemmTuning::of(scope);
  int64_t bands = ceil_div(tiles, std::min(kMostWinogradTiles, ceil_div(tuning.tile_m, 4)));
  if (bands > threads) bands = std::min(tiles, round_up(bands, threads));
  const int64_t strips = std::min(panels, ceil_div(threads, bands));
  const auto run_task = [&](int64_t task, int) {
    const int64_t band = task / strips, first = tiles * band / bands;
    const int64_t count = tiles * (band + 1) / bands - first;
    const int64_t strip = task % strips, column = panels * strip / strips * width;
    const int64_t end = std::min(p.b.n, panels * (strip + 1) / strips * width);
    Scratch<int32_t> scratch(OL_SIMD(isa, winograd_scratch_size)(count, p.channels));
    OL_SIMD(isa, convolve_winograd)(p, {first, count, column, end - column}, scratch.data());
  };
  scope.count_tiles(bands * strips);
  run_tasks(scope, bands * strips >= tuning.minimum_tasks, bands * strips, run_task);
}

class IntegerConvolution {
 public:
  IntegerConvolution(Setup& setup, int w, int w_zero)
      : w_(w),
        w_zero_(w_zero),
        groups_(setup.node().get_int("group", 1)),
        dot_products_(has_dot_products(setup.isa())) {
    const Shape& dilations = setup.node().get_ints("dilations");
    joins_taps_ = groups_ == 1 && (dilations.empty() || dilations.back() == 1);
    const auto is_one = [](int64_t step) { return step == 1; };
    is_dense_ = groups_ == 1 && std::ranges::all_of(dilations, is_one) &&
                std::ranges::all_of(setup.node().get_ints("strides"), is_one);
    const Tensor *values = setup.constant(w), *zero = setup.constant(w_zero);
    if (!values || (!zero && setup.has_input(w_zero))) return;
    shape_ = values->shape();
    packed_ = pack(setup, *values, zero);
    setup.drop_constant(w);
  }

  // `x` has its channels last.
  ConvShapes shapes(const Context& ctx, const Tensor& x) const {
    return {ctx.node(), channels_first_shape(x.shape()),
            packed_.defined() ? shape_ : ctx.input(w_).shape()};
  }

  Tensor run(const Context& ctx, const ConvShapes& s, const Tensor& x, int32_t zero_point,
             ByteResult how) const {
    Tensor y(how.type, channels_last_shape(s.result()));
    if (y.size() == 0) return y;
    const ByteWeights fresh =
        packed_.defined() ? ByteWeights() : pack(ctx, ctx.input(w_), ctx.optional_input(w_zero_));
    const ByteWeights& weights = packed_.defined() ? packed_ : fresh;
    const PaddedImages images(ctx, x, s.window, zero_point);
    how.data = y.raw(), how.stride = y.dim(-1);
    if (suits_winograd(s.channels, s.window.kernel) && !weights.has_zero_points() &&
        y.size() / s.filters >= kFewestWinogradOutputs) {
      return convolve_by_tiles(ctx, images.values(), zero_point, weights, how), y;
    }
    multiply_bytes(ctx,
                   {images.values(), images.corners(),
                    joins_taps_ ? images.tap_rows() : images.taps(), zero_point, images.slack()},
                   weights, how, y.dim(-1) / weights.columns(), [&](int64_t group) {
                     return ByteItem{group * s.channels, group, 0, group * s.filters,
                                     group * s.filters};
                   });
    return y;
  }

 private:
  bool suits_winograd(int64_t channels, const Shape& kernel) const {
    return !dot_products_ && is_dense_ && kernel == Shape{3, 3} && channels >= 32 &&
           channels % 4 == 0 && channels <= kMostWinogradChannels;
  }

  ByteWeights pack(const NodeScope& scope, const Tensor& w, const Tensor* zero) const {
    unsigned_flip(w.dtype());  // Raises unless they are bytes.
    const int64_t taps = spatial_shape(w.shape()).product(), filters = w.dim(0);
    OL_CHECK(groups_ >= 1 && filters % groups_ == 0 && taps > 0, "weights of shape ", w.shape(),
             " do not make ", groups_, " group(s)");
    OL_CHECK(!zero || zero->dtype() == w.dtype(), "w_zero_point must be ", w.dtype());
    const Tensor zeros = zero ? per_filter(scope, *zero, "w_zero_point", filters, DType::Int32)
                              : Tensor::zeros(DType::Int32, {filters});
    if (groups_ > 1 && filters == groups_ && w.dim(1) == 1) {
      return ByteWeights::depthwise(scope, w.reshaped({filters, taps}), zeros, dot_products_);
    }
    const int64_t joined = joins_taps_ ? w.dim(-1) : 1;
    const Shape runs{groups_, filters / groups_, taps / joined, joined * w.dim(1)};
    return ByteWeights::from_columns(scope, to_channels_last(scope, w).reshaped(runs), zeros,
                                     dot_products_,
                                     !suits_winograd(w.dim(1), spatial_shape(w.shape())));
  }

  int w_, w_zero_;
  int64_t groups_;
  bool dot_products_, joins_taps_;  // Whether the taps along the last axis make one run.
  bool is_dense_;                   // One group, and steps of one.
  ByteWeights packed_;
  Shape shape_;
};

class ConvInteger : public Kernel {
 public:
  explicit ConvInteger(Setup& setup) : convolution_(setup, 1, 3) {}

  void run(Context& ctx) const override {
    const Tensor x = to_channels_last(ctx, ctx.input(0));
    const Tensor y = convolution_.run(ctx, convolution_.shapes(ctx, x), x,
                                      scalar_input(ctx, 2, x.dtype()), {DType::Int32});
    ctx.set_output(0, to_channels_first(ctx, y));
  }

 private:
  IntegerConvolution convolution_;
};

using namespace qlinear_conv;

class QLinearConv : public Kernel {
 public:
  explicit QLinearConv(Setup& setup)
      : convolution_(setup, kW, kWZero),
        is_channels_last_(setup.node().get_int("channels_last", 0)),
        is_internal_(setup.node().domain == kInternalDomain) {}

  void run(Context& ctx) const override {
    const Tensor x = is_channels_last_ ? ctx.input(kX) : to_channels_last(ctx, ctx.input(kX));
    const ConvShapes s = convolution_.shapes(ctx, x);
    const int64_t filters = s.groups * s.filters;
    const Quantization of_x = Quantization::of(ctx, kXScale, x.dtype());
    const Tensor scales = per_filter(ctx, ctx.input(kWScale), "w_scale", filters, DType::Float);
    ByteResult how{
        .type = DType::Float, .row_scale = of_x.scale, .column_scales = scales.data<float>()};
    if (const Tensor* bias = ctx.optional_input(kBias)) {
      OL_CHECK(bias->shape() == Shape{filters}, "the bias must have ", filters, " values");
      if (is_internal_ && bias->dtype() == DType::Float) {
        how.real_bias = bias->data<float>();
      } else {
        how.bias = bias->data<int32_t>();
      }
    }
    const auto convolve = [&] {
      const Tensor y = convolution_.run(ctx, s, x, of_x.zero_point, how);
      return is_channels_last_ ? y : to_channels_first(ctx, y);
    };
    if (is_internal_ && !ctx.has_input(kYScale)) return ctx.set_output(0, convolve());

    const Quantization of_y = Quantization::of(ctx, kYScale, ctx.input(kYZero).dtype());
    how.type = of_y.type, how.divisor = of_y.scale, how.rounding = of_y.rounding(ctx.node());
    if (!is_internal_ || !ctx.has_input(kAddend)) return ctx.set_output(0, convolve());

    const Tensor& addend = ctx.input(kAddend);
    const Quantization of_addend = Quantization::of(ctx, kAddendScale, addend.dtype()),
                       of_sum = Quantization::of(ctx, kSumScale, of_y.type);
    const Rounding8 rounding =
        of_sum.rounding(ctx.node().get_float(kSumMinimum), ctx.node().get_float(kSumMaximum));
    if (addend.shape() != channels_last_shape(s.result())) {
      return ctx.set_output(
          0, add_quantized(ctx, {convolve(), of_y}, {addend, of_addend}, of_sum, rounding));
    }
    how.addend = addend.raw(), how.sum = sum_of(of_y.scale, of_addend, of_sum.scale, rounding);
    ctx.set_output(0, convolve());
  }

 private:
  IntegerConvolution convolution_;
  bool is_channels_last_, is_internal_;
};

KernelDef convolution(const char* name, int opset) {
  return with_gemm_tuning(KernelDef(name, opset)).types(kQuantizedBytes);
}

OL_REGISTER(convolution("ConvInteger", 10).create<ConvInteger>());
OL_REGISTER(convolution("QLinearConv", 10).create<QLinearConv>());
OL_REGISTER(convolution("QLinearConv", 1).domain("com.microsoft").create<QLinearConv>());
OL_REGISTER(convolution("QLinearConv", 1)
                .domain(kInternalDomain)
                .tuned_as("QLinearConv")
                .create<QLinearConv>());

}  // namespace
}  // namespace onnx_light
