// How a matrix product is described. gemm.h runs it.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace onnx_light {

// Element (i, j) is data[i * row_stride + j * column_stride], unless pack_a or pack_b made it.
template <class T>
struct Matrix {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  bool is_packed = false;
  // Only for a packed B of float: `data` points to Float16 values, which are widened as they are
  // used.
  bool holds_halves = false;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// C[i, j] = clamp(alpha * sum + beta * addend[i, j] + row_bias[i] + column_bias[j]).
// What is null is left out. NaN passes through the clamp.
template <class T>
struct Epilogue {
  T alpha = 1, beta = 1;
  const T* addend = nullptr;  // May be C itself.
  int64_t addend_stride = 0;  // Between its rows.
  const T* row_bias = nullptr;
  const T* column_bias = nullptr;
  bool clamps = false;
  T minimum = 0, maximum = 0;
};

// A rectangle of a matrix.
struct Block {
  int64_t row, rows, column, columns;
};

// Asks for a block of B as panels of `width` columns. Its element (i, j), counted from the block's
// corner, goes to target[(j / width * block.rows + i) * width + j % width]. Fill the rest of the
// last panel with finite values, such as zeros.
template <class T>
struct PanelRequest {
  int64_t item;  // Which product of a batch.
  Block block;
  int64_t width;
  T* target;
};

// C (m by n) from A (m by k) and B (k by n). Any of the sizes may be zero.
template <class T>
struct Product {
  int64_t m = 0, n = 0, k = 0;
  Matrix<T> a = {}, b = {};
  T* c = nullptr;
  int64_t c_stride = 0;
  Epilogue<T> epilogue = {};
  // Stands in for `b`, so that B need never exist whole, as in a convolution.
  const FunctionRef<void(const PanelRequest<T>&)>* supply_b = nullptr;
  // Called once for each finished block of C, while it is in the cache: for other activations.
  const FunctionRef<void(const Product&, const Block&)>* on_finished = nullptr;
  int64_t item = 0;  // Set by gemm_batch.
};

}  // namespace onnx_light
