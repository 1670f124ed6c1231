// ConvTranspose over channels-last images. The taps that are a stride apart reach the same results,
// so each such phase of the kernel is a plain convolution, whose results are a stride apart. The
// layout pass makes it only of one group, without dilation, and with no stride above the kernel.
#include "kernels/convolution/channels_last/products.h"
#include "kernels/convolution/convolve.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

// Tap `phase + t * stride` takes input i to the result i * stride + phase + t * stride - pad.
SweepAxis phase_axis(const Window& w, int64_t axis, int64_t phase) {
  if (axis < 0) return {};
  const int64_t stride = w.strides[axis], shift = phase - w.pads_before[axis];
  const int64_t first = (shift % stride + stride) % stride, results = w.input[axis];
  return {.input = w.output[axis],
          .windows = first < results ? ceil_div(results - first, stride) : 0,
          .kernel = ceil_div(w.kernel[axis] - phase, stride),
          .start = (first - shift) / stride,
          .dilation = -1,
          .output = results,
          .first = first,
          .step = stride};
}

class ConvTranspose : public Kernel {
 public:
  explicit ConvTranspose(Setup& setup) : weights_shape_(setup.constant(1)->shape()) {
    const Tensor& w = *setup.constant(1);
    const Shape& strides = setup.node().get_ints("strides");
    const int64_t down = strides.size() == 2 ? strides[0] : 1;
    across_ = strides.empty() ? 1 : strides.back();
    const int64_t width = w.dim(-1), height = w.rank() == 4 ? w.dim(2) : 1, taps = height * width;
    for (int64_t phase = 0; phase < down * across_; ++phase) {
      const int64_t row = phase / across_, column = phase % across_;
      const Shape shape{w.dim(1), w.dim(0), ceil_div(height - row, down),
                        ceil_div(width - column, across_)};
      const Tensor part = strided_copy(setup, w, row * width + column, shape,
                                       {taps, w.dim(1) * taps, down * width, across_});
      phases_.emplace_back(setup, part, 1);
    }
    bias_ = phases_[0].by_slots(setup.constant(2));
    padding_ = Tensor::zeros(DType::Float, {w.dim(0)});
    setup.drop_constant(1);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const Shape shape = channels_first_shape(x.shape());
    const Window window =
        Window::transposed(ctx.node(), spatial_shape(shape), spatial_shape(weights_shape_));
    OL_CHECK(weights_shape_[0] == shape[1], "weights of shape ", weights_shape_,
             " do not fit an input of shape ", shape);
    Tensor& y =
        ctx.output(0, DType::Float,
                   channels_last_shape(with_batch(shape[0], weights_shape_[1], window.input)));
    PixelConvolution problem{sweep_of(window, shape[0], shape[1], weights_shape_[1]),
                             {y.data<float>(), bias_.data<float>()}};
    problem.sweep.x = x.data<float>(), problem.sweep.padding = padding_.data<float>();
    for (int64_t phase = 0; phase < std::ssize(phases_); ++phase) {
      problem.sweep.rows = phase_axis(window, window.rank() - 2, phase / across_);
      problem.sweep.columns = phase_axis(window, window.rank() - 1, phase % across_);
      if (window_count(problem.sweep) > 0) multiply_windows(ctx, problem, phases_[phase]);
    }
  }

 private:
  Shape weights_shape_;
  int64_t across_;  // Phases along the last axis.
  std::vector<FilterPanels> phases_;
  Tensor padding_, bias_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("ChannelsLastConvTranspose", 1))
                .domain(kInternalDomain)
                .tuned_as("ConvTranspose")
                .types(DType::Float)
                .create<ConvTranspose>());

}  // namespace
}  // namespace onnx_light
