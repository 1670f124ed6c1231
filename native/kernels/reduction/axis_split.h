// A tensor as an operator along one axis sees it.
#pragma once

#include <cstdint>

#include "core/function_ref.h"
#include "core/shape.h"

namespace onnx_light {

class NodeScope;

// The widest tile of columns. A few rows of accumulators that wide stay in the first-level cache.
inline constexpr int64_t kTileWidth = 1024;

// The shape [outer, length, inner]. With an `inner` of 1 the lines along the axis are rows, which
// are contiguous. Otherwise they are columns, and a vector holds an element of several of them.
struct AxisSplit {
  int64_t outer, length, inner;

  // Adjacent columns: `offset` is their first element, and `line` the first one's number.
  struct Tile {
    int64_t offset, line, width;
  };

  // The axis may be negative; out of range raises.
  static AxisSplit at(const Shape& shape, int64_t axis);
  // The line is all dimensions from `axis` on.
  static AxisSplit from(const Shape& shape, int64_t axis);

  int64_t lines() const { return outer * inner; }
  int64_t offset_of(int64_t line) const { return line / inner * length * inner + line % inner; }

  // Covers all columns, in parallel if there is enough work.
  void for_each_tile(const NodeScope& scope, FunctionRef<void(const Tile&)> body,
                     int64_t widest = kTileWidth) const;
};

}  // namespace onnx_light
