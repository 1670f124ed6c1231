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

// One value at a time, for cold code.
float to_float(Float16 value);
float to_float(BFloat16 value);
Float16 to_float16(float value);
BFloat16 to_bfloat16(float value);

}  // namespace onnx_light
