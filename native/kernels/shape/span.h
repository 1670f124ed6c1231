// The positions that Slice takes along one axis.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

struct Span {
  int64_t first, count;
};

inline Span clamp_span(int64_t start, int64_t end, int64_t step, int64_t extent) {
  if (extent == 0) return {0, 0};
  const auto clamp = [&](int64_t index, int64_t lowest, int64_t highest) {
    return std::min(std::max(index < 0 ? index + extent : index, lowest), highest);
  };
  if (step > 0) {
    start = clamp(start, 0, extent), end = clamp(end, 0, extent);
    return {start, end > start ? (end - start - 1) / step + 1 : 0};
  }
  start = clamp(start, 0, extent - 1), end = clamp(end, -1, extent - 1);
  return {start, end < start ? (end - start + 1) / step + 1 : 0};
}

}  // namespace onnx_light
