// The inner loops that sum exp(x - max) along a line, and what each makes of that sum.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// LogSumExp gives one value for each line; the others one for each element.
enum class Exponentials { Softmax, LogSoftmax, LogSumExp };

// Laid out as in FoldLoops.
OL_SIMD_DECLARE(void exponential_rows(Exponentials kind, const float* x, int64_t rows,
                                      int64_t length, float* y));
OL_SIMD_DECLARE(void exponential_columns(Exponentials kind, const float* x, int64_t length,
                                         int64_t stride, int64_t width, float* y));

}  // namespace onnx_light
