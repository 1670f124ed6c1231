// CausalConvWithState: a depthwise convolution along time, continued from the last call's samples.
#include "kernels/reduction/lanes.h"

namespace onnx_light {

struct CausalFilter {
  const float* weights;
  int64_t taps, dilation;
  float bias;
  bool applies_silu;
};

// y[t] = bias + the sum over j of weights[j] * x[t + j * dilation].
OL_SIMD_DECLARE(void apply_causal_filter(const CausalFilter& filter, const float* x, int64_t length,
                                         float* y));

}  // namespace onnx_light

namespace onnx_light::OL_ISA {

void apply_causal_filter(const CausalFilter& filter, const float* x, int64_t length, float* y) {
  const CausalFilter f = filter;
  for_each_vector<float>(length, [=](int64_t t, auto... some) {
    Floats sum = splat(f.bias);
    for (int64_t j = 0; j < f.taps; ++j)
      sum += load_some(x + t + j * f.dilation, some...) * f.weights[j];
    store_some(y + t, sum, some...);
  });
  if (f.applies_silu) transform(y, y, length, [](Floats v) { return v * sigmoid(v); });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include <algorithm>

#include "core/kernel.h"

namespace onnx_light {
namespace {

void run_causal_conv(Context& ctx) {
  const Tensor &x = ctx.input(0), &weight = ctx.input(1);
  const Tensor *bias = ctx.optional_input(2), *past = ctx.optional_input(3);
  OL_CHECK(x.rank() == 3, "the input must be [batch, channels, length], not ", x.shape());
  const int64_t channels = x.dim(1), length = x.dim(2),
                dilation = ctx.node().get_int("dilation", 1);
  OL_CHECK(
      weight.rank() == 3 && weight.dim(0) == channels && weight.dim(1) == 1 && weight.dim(2) > 0,
      "the weight must be [", channels, ", 1, k], not ", weight.shape());
  OL_CHECK(dilation > 0, "dilation must be positive, not ", dilation);
  OL_CHECK(!bias || bias->shape() == Shape{channels}, "the bias must have ", channels, " values");
  const int64_t taps = weight.dim(2), history = checked_mul(taps - 1, dilation);
  const Shape state_shape{x.dim(0), channels, history};
  OL_CHECK(!past || past->shape() == state_shape, "past_state must have the shape ", state_shape);
  const bool applies_silu = ctx.node().get_choice("activation", {"none", "silu", "swish"});
  float* y = ctx.output(0, DType::Float, x.shape()).data<float>();
  float* present = ctx.output(1, DType::Float, state_shape).data<float>();
  if (length == 0 && history == 0) return;

  ctx.parallel_for(x.dim(0) * channels, length * taps + history, [&](int64_t begin, int64_t end) {
    Scratch<float> samples(checked_add(history, length));
    for (int64_t row = begin; row < end; ++row) {
      if (past) {
        std::copy_n(past->data<float>() + row * history, history, samples.data());
      } else {
        std::fill_n(samples.data(), history, 0.0f);
      }
      std::copy_n(x.data<float>() + row * length, length, samples.data() + history);
      const int64_t channel = row % channels;
      const CausalFilter filter{weight.data<float>() + channel * taps, taps, dilation,
                                bias ? bias->data<float>()[channel] : 0, applies_silu};
      OL_SIMD(ctx.isa(), apply_causal_filter)(filter, samples.data(), length, y + row * length);
      std::copy_n(samples.data() + length, history, present + row * history);
    }
  });
}

void run_microsoft_causal_conv(Context& ctx) {
  const Node& node = ctx.node();
  if (node.get_int("ndim", 1) != 1) unsupported("ndim other than 1");
  for (const char* name : {"state_window", "channels_last", "state_length", "state_update_capacity",
                           "input_channel_offset", "input_channels"}) {
    if (node.get_int(name, 0) != 0) unsupported("the attribute ", name);
  }
  run_causal_conv(ctx);
}

KernelDef definition(int opset) {
  return KernelDef("CausalConvWithState", opset)
      .types(DType::Float)
      .widen(kHalves, DType::Float)
      .parallel();
}

OL_REGISTER(definition(27).run(run_causal_conv));
OL_REGISTER(definition(1).domain("com.microsoft").run(run_microsoft_causal_conv));

}  // namespace
}  // namespace onnx_light
#endif
