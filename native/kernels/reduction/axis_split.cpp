#include "kernels/reduction/axis_split.h"

#include "core/context.h"

namespace onnx_light {

AxisSplit AxisSplit::at(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, shape.size());
  return {shape.product(0, axis), shape[axis], shape.product(axis + 1, shape.size())};
}

AxisSplit AxisSplit::from(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, shape.size());
  return {shape.product(0, axis), shape.product(axis, shape.size()), 1};
}

void AxisSplit::for_each_tile(const NodeScope& scope, FunctionRef<void(const Tile&)> body,
                              int64_t widest) const {
  if (outer == 0 || inner == 0) return;
  constexpr int64_t kWidthStep = 64;  // Whole cache lines and whole vectors, of any type.
  const int64_t wanted = std::max(ceil_div(inner, widest), ceil_div(scope.threads(), outer));
  const int64_t width = std::min(inner, round_up(ceil_div(inner, wanted), kWidthStep));
  const int64_t tiles = ceil_div(inner, width);
  scope.parallel_for(outer * tiles, length * width, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t slab = item / tiles, column = item % tiles * width;
      body(
          {slab * length * inner + column, slab * inner + column, std::min(width, inner - column)});
    }
  });
}

}  // namespace onnx_light
