// The inner loops of the matrix product, of which each instruction set has its own.
#pragma once

#include "core/isa.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

// Up to six rows of A times a row of panels of B.
template <class T>
struct Strip {
  int64_t rows, columns, depth;
  const T* a;
  int64_t a_row, a_step;  // From one row to the next, and from one k to the next.
  const T* b;             // Whole panels must be readable.
  int64_t b_panel, b_step;
  T* c;
  int64_t c_stride;
  Epilogue<T> epilogue;
  bool b_holds_halves;
  // While it works on panel p, it prefetches from ahead + p * ahead_panel: ahead_step bytes for
  // every four k. It stops after ahead_panels panels.
  const char* ahead;
  int64_t ahead_panel, ahead_step, ahead_panels;
};

// The dot products of a few vectors with many. All are contiguous, and `depth` long.
template <class T>
struct Dots {
  int64_t depth;
  const T* few;
  int64_t few_count, few_stride;
  const T* many;
  int64_t many_count, many_stride;
  T* sums;
  int64_t sums_per_few, sums_per_many;
};

template <class T>
struct GemmLoops {
  int64_t panel_width;
  void (*multiply_strip)(const Strip<T>& strip);
  void (*multiply_dots)(const Dots<T>& dots);
  // Lays out `b` as a PanelRequest describes.
  void (*pack_panels)(const Matrix<T>& b, int64_t depth, int64_t columns, T* target);
  // Applies the epilogue to `sums`, which hold the block, and writes it into C.
  void (*finish)(const Epilogue<T>& epilogue, const Block& block, const T* sums,
                 int64_t sums_stride, T* c, int64_t c_stride);
};

OL_SIMD_DECLARE(template <class T> const GemmLoops<T>& gemm_loops());
extern const GemmLoops<int64_t> kInt64Loops;

}  // namespace onnx_light
