// Convolution as a matrix product, for float and double.
#pragma once

#include "kernels/convolution/window.h"
#include "kernels/linalg/gemm.h"

namespace onnx_light {

// The shapes of a convolution of `x` by `w`, checked against each other.
struct ConvShapes {
  ConvShapes(const Node& node, const Shape& x, const Shape& w);

  Shape result() const { return with_batch(batch, groups * filters, window.output); }

  Window window;
  int64_t batch, groups;
  int64_t channels, filters;  // In one group.
};

// `weights` gives each group's filters as the rows of a matrix. The epilogue's `row_bias` covers
// all filters, and its `addend` is shaped like the result.
template <class T>
void convolve(const NodeScope& scope, const ConvShapes& shapes, const T* x,
              FunctionRef<Matrix<T>(int64_t group)> weights, const Epilogue<T>& epilogue, T* y);

// Calls body(begin, end) on pieces of [0, count): in parallel if `work`, in elements, makes at
// least `parallel.minimum_tasks` tasks.
void share_out(const NodeScope& scope, int64_t count, double work,
               FunctionRef<void(int64_t, int64_t)> body);

}  // namespace onnx_light
