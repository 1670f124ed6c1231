// Where along each line the largest or the smallest element is. NaN counts as both.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"
#include "kernels/reduction/axis_split.h"

namespace onnx_light {

struct Extreme {
  bool smallest;
  bool last;  // Of equal ones.
};

// Laid out as in FoldLoops.
struct ArgExtremeLoops {
  void (*rows)(Extreme wanted, const void* x, int64_t rows, int64_t length, int64_t* y);
  void (*columns)(Extreme wanted, const void* x, int64_t length, int64_t stride, int64_t width,
                  int64_t* y);
};

// For FLOAT, DOUBLE, INT32 and INT64.
ArgExtremeLoops arg_extreme_loops(DType type, Isa isa);

}  // namespace onnx_light
