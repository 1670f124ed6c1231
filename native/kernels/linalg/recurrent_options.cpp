#include "kernels/linalg/recurrent_options.h"

#include "core/error.h"

namespace onnx_light {
namespace {

struct NamedActivation {
  std::string_view name;
  int coefficients;  // How many of alpha and beta it takes.
  GateActivation defaults;
};

constexpr NamedActivation kActivations[] = {
    {"sigmoid", 0, {GateActivation::Sigmoid, 0, 0}},
    {"tanh", 0, {GateActivation::Tanh, 0, 0}},
    {"relu", 0, {GateActivation::Relu, 0, 0}},
    {"affine", 2, {GateActivation::Affine, 1, 0}},
    {"leakyrelu", 1, {GateActivation::LeakyRelu, 0.01f, 0}},
    {"thresholdedrelu", 1, {GateActivation::ThresholdedRelu, 1, 0}},
    {"scaledtanh", 2, {GateActivation::ScaledTanh, 1, 1}},
    {"hardsigmoid", 2, {GateActivation::HardSigmoid, 0.2f, 0.5f}},
    {"elu", 1, {GateActivation::Elu, 1, 0}},
    {"softsign", 0, {GateActivation::Softsign, 0, 0}},
    {"softplus", 0, {GateActivation::Softplus, 0, 0}},
};

const NamedActivation& find_activation(std::string name) {
  for (char& c : name) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
  for (const NamedActivation& each : kActivations) {
    if (each.name == name) return each;
  }
  fail("there is no activation named '", name, "'");
}

// Each activation that has a coefficient takes the next one of the list.
void read_activations(const Node& node, int64_t per_direction, RecurrentOptions& options) {
  const auto& names = node.get_strings("activations");
  if (names.empty()) return;
  const int64_t count = per_direction * options.directions;
  // RNN's default lists two, even for one direction.
  OL_CHECK(std::ssize(names) == count || (per_direction == 1 && names.size() == 2), "expected ",
           count, " activations, not ", names.size());
  const auto &alphas = node.get_floats("activation_alpha"),
             &betas = node.get_floats("activation_beta");
  size_t next_alpha = 0, next_beta = 0;
  for (int64_t i = 0; i < count; ++i) {
    const NamedActivation& named = find_activation(names[i]);
    Cell& cell = options.cells[i / per_direction];
    GateActivation& slot = i % per_direction == 0   ? cell.f
                           : i % per_direction == 1 ? cell.g
                                                    : cell.h;
    slot = named.defaults;
    if (named.coefficients > 0 && next_alpha < alphas.size()) slot.alpha = alphas[next_alpha++];
    if (named.coefficients > 1 && next_beta < betas.size()) slot.beta = betas[next_beta++];
  }
}

}  // namespace

RecurrentOptions::RecurrentOptions(const Node& node)
    : kind(node.op_type == "LSTM"  ? Lstm
           : node.op_type == "GRU" ? Gru
                                   : Rnn),
      hidden_size(node.get_int("hidden_size", -1)),
      resets_after_product(node.get_int("linear_before_reset", 0)) {
  const int direction = node.get_choice("direction", {"forward", "reverse", "bidirectional"});
  directions = direction == 2 ? 2 : 1, reverses = direction == 1;
  const int64_t layout = node.get_int("layout", 0);
  OL_CHECK(layout == 0 || layout == 1, "layout must be 0 or 1, not ", layout);
  batch_first = layout;
  const float clip = node.get_float("clip", __builtin_inff());
  OL_CHECK(clip > 0, "clip must be positive, not ", clip);
  const GateActivation sigmoid = kActivations[0].defaults, tanh = kActivations[1].defaults;
  cells[0] = cells[1] = {0,    kind == Rnn ? tanh : sigmoid,        tanh, tanh,
                         clip, node.get_int("input_forget", 0) != 0};
  read_activations(node, kind == Rnn ? 1 : kind - 1, *this);
}

}  // namespace onnx_light
