// A float convolution, for the two methods that need no matrix of patches.
#pragma once

#include "kernels/convolution/convolve.h"

namespace onnx_light {

struct FloatConvolution {
  const ConvShapes& shapes;
  const float* x;
  Epilogue<float> epilogue;  // As for convolve().
  float* y;

  int64_t input_size() const {
    return shapes.batch * shapes.groups * shapes.channels * shapes.window.input.product();
  }
};

// How a result of `positions` (rows, or tiles) by filters is cut into tasks.
struct ConvTasks {
  // Both sizes are upper bounds, in whole units. They shrink until every thread has its share.
  struct Axis {
    int64_t extent, size, unit;
    int64_t count() const { return ceil_div(extent, size); }
  };
  struct Task {
    int64_t item, position, positions, filter, filters;
  };

  // `work` is in multiply-adds. Positions are not cut below `fewest_positions`.
  ConvTasks(const NodeScope& scope, int64_t items, Axis positions, int64_t fewest_positions,
            Axis filters, double work);

  // Each thread has `scratch_size` floats of its own.
  void run(int64_t scratch_size, FunctionRef<void(const Task&, float* scratch)> body) const;

  const NodeScope& scope;
  int64_t items;
  Axis positions, filters;
  bool is_parallel;
};

// Filters slide over a staged band of the input. It beats packing patches if they are few.
bool suits_direct(Isa isa, const ConvShapes& shapes);
void convolve_directly(const NodeScope& scope, const FloatConvolution& problem,
                       FunctionRef<Matrix<float>(int64_t group)> weights);

// Winograd's F(2x2, 3x3): 16 multiplications for four outputs, in place of 36.
bool suits_winograd(const ConvShapes& shapes, bool has_transformed_weights);
Tensor winograd_weights(Isa isa, const Tensor& weights, int64_t groups);
// Its differences turn infinity into NaN, and can overflow. So it returns false if any sum is not
// finite, and another method must then make the result; the addend must not be `y`.
bool convolve_by_winograd(const NodeScope& scope, const FloatConvolution& problem,
                          const Tensor& transformed_weights);

}  // namespace onnx_light
