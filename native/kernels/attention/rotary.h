// Rotary position embedding, for the operators of that name and for attention that includes it.
#pragma once

#include "kernels/attention/attend.h"

namespace onnx_light {

struct Rotation {
  Tensor cosines, sines;  // Of one float type and shape: a row for each position.
  Tensor rows;            // INT64 [batch, tokens]: each token's row.
  int64_t pairs;          // A head's values beyond them are copied.
  bool interleaved;       // Whether a pair is two neighbours, or one value from each half.
};

// Checks the rotation against `x`. Both `x` and `y` are FLOAT, and `y` has rank 3 or 4.
void rotate(const NodeScope& scope, const Heads& x, const Rotation& rotation, const Heads& y);

}  // namespace onnx_light
