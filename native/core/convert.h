// Conversion between any two element types, with the semantics of Cast.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"

namespace onnx_light {

struct ConvertOptions {
  enum class Rounding : uint8_t { Up, Down, Nearest };
  bool saturate = true;                   // To the 8-bit floats.
  Rounding e8m0_rounding = Rounding::Up;  // To FLOAT8E8M0.
};

// Floats round to nearest even, and truncate to integers; integers wrap. Every instruction set
// gives the same result for values in range. Vectorised for the common pairs.
void convert(DType from, const void* source, DType to, void* target, int64_t count,
             Isa isa = best_isa(), ConvertOptions options = {});

}  // namespace onnx_light
