// The vectorised loops of linear quantisation.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"

namespace onnx_light {

// Lists of parameters, of which each pair serves `period` consecutive elements.
struct Scaling {
  const float *scale, *zero;
  int64_t period;
};

// y = clamp(round(x / scale) + zero), for an integer `type` of at most 16 bits. NaN is the lowest.
OL_SIMD_DECLARE(void quantize(const float* x, Scaling scaling, DType type, void* y, int64_t count));
// y = x / scale, and y = x + zero
OL_SIMD_DECLARE(void divide_by_scale(const float* x, Scaling scaling, float* y, int64_t count));
OL_SIMD_DECLARE(void add_zero_point(const float* x, Scaling scaling, float* y, int64_t count));
// y = (x - zero) * scale, for a `type` of UINT8, INT8 or FLOAT.
OL_SIMD_DECLARE(void dequantize(DType type, const void* x, Scaling scaling, float* y,
                                int64_t count));
// Widens [range[0], range[1]] to hold every element that is not NaN.
OL_SIMD_DECLARE(void extend_range(const float* x, int64_t count, float* range));

}  // namespace onnx_light
