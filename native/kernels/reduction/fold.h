// The inner loops of the reductions.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"

namespace onnx_light {

enum class Fold { Sum, AbsSum, SquareSum, Product, Max, Min, LogSumExp };

// No length is 0, and no width is above kTileWidth.
struct FoldLoops {
  // y[r] = fold of x[r * length + i] over i
  void (*rows)(const void* x, int64_t rows, int64_t length, void* y);
  // y[c] = fold of x[i * stride + c] over i, for c below `width`
  void (*columns)(const void* x, int64_t length, int64_t stride, int64_t width, void* y);
};

// For FLOAT, DOUBLE, INT32, INT64 and UINT64; LogSumExp only for the first two.
FoldLoops fold_loops(Fold fold, DType type, Isa isa);

// What turns a sum into a mean, a norm or a logarithm.
enum class Finish { None, Divide, SquareRoot, Logarithm };

// In place, for FLOAT and DOUBLE.
void finish_sums(Finish finish, DType type, Isa isa, void* sums, int64_t count, int64_t divisor);

}  // namespace onnx_light
