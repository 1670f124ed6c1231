// The hot loop of pooling, which is separable. The input rows under a row of windows are folded
// into one staged row (see convolution/staging.h), and the windows then slide along that.
#pragma once

#include "kernels/convolution/staging_loops.h"

namespace onnx_light {

// Elements that the windows read in all, from which a second thread pays.
inline constexpr int64_t kMinimumPoolReads = 131072;

// Norm is the root of the sum of squares.
enum class Pooling { Maximum, Sum, Norm };

template <class T>
struct PoolProblem {
  Pooling kind;
  Readable<T> x;
  T* y;
  RowLayout row;
  int64_t input_size, output_rows;  // Of one plane.
  // Output row r folds the input rows at sources[firsts[r]] up to sources[firsts[r + 1]].
  const int64_t *firsts, *sources;
  int64_t tap_count;
  const int64_t* taps;  // Along the staged row.
  // A Sum is multiplied by both. Whole vectors of `column_scales` must be readable.
  const T *row_scales, *column_scales;
};

// Output rows [begin, end), counted through all planes. `staged` holds `band` rows and a vector.
OL_SIMD_DECLARE(template <class T> void pool_rows(const PoolProblem<T>& problem, int64_t begin,
                                                  int64_t end, T* staged, int64_t band));

}  // namespace onnx_light
