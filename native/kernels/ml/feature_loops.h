// The inner loops of ai.onnx.ml, whose rows are often shorter than a vector.
#pragma once

#include "core/isa.h"

namespace onnx_light {

OL_SIMD_DECLARE(void softmax_scores(float* scores, int64_t rows, int64_t columns));
OL_SIMD_DECLARE(void logistic_scores(float* scores, int64_t count));

// y = (x - offsets) * scales, each a row of `width`. x may be y.
OL_SIMD_DECLARE(void scale_rows(const float* x, int64_t rows, int64_t width, const float* offsets,
                                const float* scales, float* y));

enum class Norm { Max, L1, L2 };
// A row whose norm is zero stays as it is. x may be y.
OL_SIMD_DECLARE(void normalize_rows(const float* x, int64_t rows, int64_t width, Norm norm,
                                    float* y));

struct SvmKernel {
  enum class Kind { Linear, Polynomial, Radial, Sigmoid } kind;
  float gamma, offset, degree;
};

// Support vectors lie in panels of this many, one feature after another, padded with zeros.
inline constexpr int64_t kPanelVectors = 64;
// The kernel function of one row and each vector of `count` panels.
OL_SIMD_DECLARE(void svm_kernel_values(const SvmKernel& kernel, const float* x, int64_t width,
                                       const float* panels, int64_t count, float* values));
OL_SIMD_DECLARE(float weighted_sum(const float* weights, const float* values, int64_t count));

}  // namespace onnx_light
