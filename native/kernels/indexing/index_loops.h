// The vectorised loops over indices and conditions.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// positions[i] = stride * (indices[i], plus `extent` if it is negative). False if one is out of
// range.
OL_SIMD_DECLARE(bool resolve_int32(const int32_t* indices, int64_t count, int64_t extent,
                                   int64_t stride, int64_t* positions));
OL_SIMD_DECLARE(bool resolve_int64(const int64_t* indices, int64_t count, int64_t extent,
                                   int64_t stride, int64_t* positions));

// positions[i] += first + i * step
OL_SIMD_DECLARE(void add_ramp(int64_t* positions, int64_t count, int64_t first, int64_t step));

// For at most 65535 flags.
OL_SIMD_DECLARE(int64_t count_true(const char* flags, int64_t count));

// Lists first + i for each flag i that is not zero, and returns how many there are. `positions`
// must have room for `count`.
OL_SIMD_DECLARE(int64_t list_true(const char* flags, int64_t count, int64_t first,
                                  int64_t* positions));

}  // namespace onnx_light
