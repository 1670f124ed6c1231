// What RNN, GRU and LSTM do to one batch item's gates, between the matrix products of a step.
#pragma once

#include "core/isa.h"

namespace onnx_light {

struct GateActivation {
  enum Kind {
    Sigmoid,
    Tanh,
    Relu,
    Affine,
    LeakyRelu,
    ThresholdedRelu,
    ScaledTanh,
    HardSigmoid,
    Elu,
    Softsign,
    Softplus
  };
  Kind kind;
  float alpha, beta;
};

// One direction's settings. The activations are named as in the specification.
struct Cell {
  int64_t hidden;
  GateActivation f, g, h;
  float clip;  // Of the gates, before their activation; infinite if there is none.
  bool couples_input_and_forget;
};

// All of them overwrite the gates. T is float or double.
template <class T>
struct CellLoops {
  void (*rnn)(const Cell& cell, T* gates, T* h);
  // Activates z and r, and gives r * h.
  void (*gru_gates)(const Cell& cell, T* gates, const T* h, T* reset_h);
  // `recurrent` is the product for the third gate; `resets` if r is still to be applied to it.
  void (*gru_update)(const Cell& cell, T* gates, const T* recurrent, bool resets, T* h);
  void (*lstm)(const Cell& cell, T* gates, const T* peepholes, T* c, T* h);
};

OL_SIMD_DECLARE(template <class T> const CellLoops<T>& cell_loops());

}  // namespace onnx_light
