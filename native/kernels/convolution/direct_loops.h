// The inner loop of the direct convolution.
#pragma once

#include "kernels/convolution/staging_loops.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

// Up to six filters over a band of staged planes.
struct DirectStrip {
  const StagedLayout* band;
  const float* staged;
  const int64_t* offsets;  // What each (channel, tap) reads for the first output.
  int64_t depth, filters;
  const float* weights;
  int64_t per_filter, per_tap;  // The strides of `weights`.
  float* output;
  int64_t output_stride;
  Epilogue<float> epilogue;  // Its addend has the same stride.
};

OL_SIMD_DECLARE(void convolve_strip(const DirectStrip& strip));
OL_SIMD_DECLARE(int64_t float_lanes());

}  // namespace onnx_light
