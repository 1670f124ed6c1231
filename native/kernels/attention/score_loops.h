// What happens to a row of attention scores, in place. T is float or double.
#pragma once

#include "core/isa.h"

namespace onnx_light {

template <class T>
struct ScoreLoops {
  void (*cap)(T* scores, int64_t count, T softcap);
  // A mask value up to `replacing` takes the place of the score.
  void (*add_mask)(T* scores, int64_t count, const T* mask, T replacing);
  void (*choose)(const uint8_t* flags, int64_t count, T if_true, T if_false, T* mask);
  // It may miss a NaN, which still reaches the sum.
  T (*largest)(const T* scores, int64_t count);
  // Each score becomes exp(score - largest), and their sum is returned.
  T (*exponentiate)(T* scores, int64_t count, T largest);
  void (*scale)(T* values, int64_t count, T factor);
};

OL_SIMD_DECLARE(template <class T> const ScoreLoops<T>& score_loops());

}  // namespace onnx_light
