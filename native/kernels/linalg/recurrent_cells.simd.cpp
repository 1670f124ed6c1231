#include "kernels/linalg/recurrent_cells.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light::OL_ISA {
namespace {

[[gnu::noinline]] double activate_one(const GateActivation& f, double x) {
  switch (f.kind) {
    case GateActivation::Sigmoid:
      return 1 / (1 + __builtin_exp(-x));
    case GateActivation::Tanh:
      return __builtin_tanh(x);
    case GateActivation::Relu:
      return x < 0 ? 0 : x;
    case GateActivation::Affine:
      return f.alpha * x + f.beta;
    case GateActivation::LeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case GateActivation::ThresholdedRelu:
      return x < f.alpha ? 0 : x;
    case GateActivation::ScaledTanh:
      return f.alpha * __builtin_tanh(f.beta * x);
    case GateActivation::HardSigmoid:
      x = f.alpha * x + f.beta;
      return x < 0 ? 0 : x > 1 ? 1 : x;
    case GateActivation::Elu:
      return x < 0 ? f.alpha * __builtin_expm1(x) : x;
    case GateActivation::Softsign:
      return x / (1 + __builtin_fabs(x));
    default:
      return (x > 0 ? x : 0) + __builtin_log1p(__builtin_exp(-__builtin_fabs(x)));
  }
}

template <class T>
[[gnu::noinline]] void activate(const GateActivation& f, T clip, const T* x, T* y, int64_t count) {
  if (clip < kInfinity) {
    transform(x, y, count, [=](Vec<T> v) { return min(splat(clip), max(splat(-clip), v)); });
    x = y;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (f.kind == GateActivation::Sigmoid)
      return transform(x, y, count, [](Floats v) { return sigmoid(v); });
    if (f.kind == GateActivation::Tanh)
      return transform(x, y, count, [](Floats v) { return tanh(v); });
    if (f.kind == GateActivation::Relu)
      return transform(x, y, count, [](Floats v) { return max(Floats{}, v); });
  }
  for (int64_t i = 0; i < count; ++i) y[i] = activate_one(f, x[i]);
}

// target[i] = formula(sources[i]...). The target may be one of the sources.
template <class T, class Formula, class... Sources>
[[gnu::noinline]] void combine(int64_t count, T* target, Formula formula, Sources... sources) {
  for_each_vector<T>(count, [=](int64_t i, auto... some) {
    const auto read = [=](const T* source) { return load_some(source + i, some...); };
    store_some(target + i, formula(read(sources)...), some...);
  });
}

constexpr auto kProduct = [](auto a, auto b) { return a * b; };
constexpr auto kPlusProduct = [](auto sum, auto a, auto b) { return sum + a * b; };

template <class T>
void rnn(const Cell& cell, T* gates, T* h) {
  activate<T>(cell.f, cell.clip, gates, h, cell.hidden);
}

template <class T>
void gru_gates(const Cell& cell, T* gates, const T* h, T* reset_h) {
  activate<T>(cell.f, cell.clip, gates, gates, 2 * cell.hidden);
  combine(cell.hidden, reset_h, kProduct, gates + cell.hidden, h);
}

template <class T>
void gru_update(const Cell& cell, T* gates, const T* recurrent, bool resets, T* h) {
  const int64_t n = cell.hidden;
  T *z = gates, *r = gates + n, *candidate = gates + 2 * n;
  if (resets) {
    combine(n, candidate, kPlusProduct, candidate, r, recurrent);
  } else {
    combine(n, candidate, kAdd, candidate, recurrent);
  }
  activate<T>(cell.g, cell.clip, candidate, candidate, n);
  combine(
      n, h, [](auto keep, auto old, auto fresh) { return keep * old + (1 - keep) * fresh; }, z, h,
      candidate);
}

template <class T>
void lstm(const Cell& cell, T* gates, const T* peepholes, T* c, T* h) {
  const int64_t n = cell.hidden;
  T *input = gates, *output = gates + n, *forget = gates + 2 * n, *candidate = gates + 3 * n;
  const auto open = [&](T* gate) {
    if (peepholes) combine(n, gate, kPlusProduct, gate, peepholes + (gate - gates), c);
    activate<T>(cell.f, cell.clip, gate, gate, n);
  };
  open(input);
  if (cell.couples_input_and_forget) {
    transform(input, forget, n, [](Vec<T> v) { return 1 - v; });
  } else {
    open(forget);
  }
  activate<T>(cell.g, cell.clip, candidate, candidate, n);
  combine(
      n, c, [](auto f, auto old, auto i, auto fresh) { return f * old + i * fresh; }, forget, c,
      input, candidate);
  open(output);
  activate<T>(cell.h, kInfinity, c, h, n);
  combine(n, h, kProduct, output, static_cast<const T*>(h));
}

}  // namespace

template <class T>
const CellLoops<T>& cell_loops() {
  static constexpr CellLoops<T> kLoops = {rnn<T>, gru_gates<T>, gru_update<T>, lstm<T>};
  return kLoops;
}

template const CellLoops<float>& cell_loops();
template const CellLoops<double>& cell_loops();

}  // namespace onnx_light::OL_ISA
