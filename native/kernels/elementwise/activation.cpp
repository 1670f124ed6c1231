#include "kernels/elementwise/activation.h"

#include <algorithm>

namespace onnx_light {

#define OL_DECLARE_LOOPS(name)                    \
  OL_SIMD_DECLARE(Loop name##_loops(DType type)); \
  static Loop name##_loop(Isa isa) { return OL_SIMD(isa, name##_loops)(DType::Float); }

OL_DECLARE_LOOPS(celu)
OL_DECLARE_LOOPS(clip)
OL_DECLARE_LOOPS(gelu)
OL_DECLARE_LOOPS(gelu_tanh)
OL_DECLARE_LOOPS(hard_sigmoid)
OL_DECLARE_LOOPS(hard_swish)
OL_DECLARE_LOOPS(parametric_softplus)
OL_DECLARE_LOOPS(prelu)
OL_DECLARE_LOOPS(relu)
OL_DECLARE_LOOPS(scaled_tanh)
OL_DECLARE_LOOPS(selu)
OL_DECLARE_LOOPS(sigmoid)
OL_DECLARE_LOOPS(softplus)
OL_DECLARE_LOOPS(softsign)
OL_DECLARE_LOOPS(swish)
OL_DECLARE_LOOPS(tanh)
OL_DECLARE_LOOPS(thresholded_relu)

namespace {

constexpr int64_t kBlock = 256;

struct Function {
  std::string_view name;
  Loop (*loop)(Isa);
  int parameter_count = 0;
  float defaults[2] = {};
};

constexpr Function kFunctions[] = {
    {"Celu", celu_loop, 1, {1}},
    {"Clip", clip_loop, 2, {-__builtin_inff(), __builtin_inff()}},
    {"Elu", selu_loop, 1, {1, 1}},
    {"FastGelu", gelu_tanh_loop},
    {"Gelu", gelu_loop},
    {"HardSigmoid", hard_sigmoid_loop, 2, {0.2f, 0.5f}},
    {"HardSwish", hard_swish_loop},
    {"LeakyRelu", prelu_loop, 1, {0.01f}},
    {"ParametricSoftplus", parametric_softplus_loop, 2, {1, 1}},
    {"Relu", relu_loop},
    {"ScaledTanh", scaled_tanh_loop, 2, {1, 1}},
    {"Selu", selu_loop, 2, {1.67326319f, 1.05070102f}},
    {"Sigmoid", sigmoid_loop},
    {"Softplus", softplus_loop},
    {"Softsign", softsign_loop},
    {"Swish", swish_loop, 1, {1}},
    {"Tanh", tanh_loop},
    {"ThresholdedRelu", thresholded_relu_loop, 1, {1}},
};

}  // namespace

Activation::Activation(Isa isa, std::string_view name, const std::vector<float>& parameters) {
  const Function* function = std::ranges::find(kFunctions, name, &Function::name);
  if (function == std::end(kFunctions)) unsupported("the activation '", name, "'");
  loop_ = function->loop(isa);
  float values[2] = {function->defaults[0], function->defaults[1]};
  std::copy_n(parameters.begin(), std::min<int>(function->parameter_count, parameters.size()),
              values);
  parameters_ = Tensor(DType::Float, {2, kBlock});
  for (int i = 0; i < 2; ++i) std::fill_n(parameters_.raw<float>() + i * kBlock, kBlock, values[i]);
  clamps = name == "Relu" || name == "Clip";
  if (clamps) minimum = values[0];
  if (name == "Clip") maximum = values[1];
}

Activation Activation::of(Isa isa, const Node& node) {
  const std::string_view name = node.get_string("activation", "");
  if (name.empty()) return {};
  std::vector<float> parameters = node.get_floats("activation_params");
  if (node.has("activation_alpha")) {
    parameters = {node.get_float("activation_alpha")};
    const char* second = name == "Selu" ? "activation_gamma" : "activation_beta";
    if (node.has(second)) parameters.push_back(node.get_float(second));
  }
  return Activation(isa, name, parameters);
}

void Activation::apply(float* values, int64_t count) const {
  const float* parameters = parameters_.raw<float>();
  for (int64_t done = 0; done < count; done += kBlock) {
    const void* const inputs[] = {values + done, parameters, parameters + kBlock};
    loop_(inputs, values + done, std::min(kBlock, count - done), false);
  }
}

}  // namespace onnx_light
