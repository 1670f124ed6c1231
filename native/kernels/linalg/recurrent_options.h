// The attributes of RNN, GRU and LSTM.
#pragma once

#include "core/node.h"
#include "kernels/linalg/recurrent_cells.h"

namespace onnx_light {

struct RecurrentOptions {
  // Numbered by how many gates each has.
  enum Kind { Rnn = 1, Gru = 3, Lstm = 4 };

  explicit RecurrentOptions(const Node& node);
  bool runs_backwards(int64_t direction) const { return reverses || direction == 1; }

  Kind kind;
  int64_t directions;
  int64_t hidden_size;  // -1 if it is left to the weights.
  bool reverses, batch_first, resets_after_product;
  Cell cells[2];
};

}  // namespace onnx_light
