// Exact products of 8-bit matrices. Zero points are subtracted while the operands are widened to
// int16, and Product<Int16Pair>, with k = pairs_in(the real k), does the rest.
#pragma once

#include "core/isa.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

constexpr int64_t pairs_in(int64_t k) { return (k + 1) / 2; }

// Row-major INT8 or UINT8 values.
struct QuantizedMatrix {
  const uint8_t* data;
  int64_t rows, columns, stride;
  bool is_signed;
  const int16_t* zero_points;  // One for each row of an A, or each column of a B.
};

// target[i] = saturate(round(sums[i] * (row_scale * column_scales[i] / divisor)) + zero_point).
struct Requantization {
  float row_scale;
  const float* column_scales;
  float divisor;
  int32_t zero_point;
  bool is_signed;
};

// Makes rows [first, last) of A, each of pairs_in(a.columns) elements; `target` is row 0.
OL_SIMD_DECLARE(void widen_a(const QuantizedMatrix& a, int64_t first, int64_t last,
                             Int16Pair* target));
// Serves as Product::supply_b. Given the whole of B as its block, it packs ahead of time.
OL_SIMD_DECLARE(void widen_b(const QuantizedMatrix& b, const PanelRequest<Int16Pair>& request));
// One row of A, from widen_a, times columns [first, last) of B as it lies. `c` is the row's start.
OL_SIMD_DECLARE(void multiply_row(const Int16Pair* a, const QuantizedMatrix& b, int64_t first,
                                  int64_t last, int32_t* c));
OL_SIMD_DECLARE(void requantize(const Requantization& how, const int32_t* sums, int64_t count,
                                uint8_t* target));

}  // namespace onnx_light
