// From an operator's indices to checked positions in its data. Gathering and scattering share them.
#pragma once

#include "core/context.h"
#include "core/error.h"

namespace onnx_light {

// Positions are worked out this many at a time, so that they never leave the first-level cache.
inline constexpr int64_t kPositionsAtOnce = 1024;

// From [-extent, extent) to [0, extent); anything else raises.
inline int64_t resolve_index(int64_t index, int64_t extent) {
  const int64_t resolved = index + (index >> 63 & extent);
  OL_CHECK(static_cast<uint64_t>(resolved) < static_cast<uint64_t>(extent), "index ", index,
           " is out of range for an axis of size ", extent);
  return resolved;
}

// Writes where rows [first, first + count) start in the data; count <= kPositionsAtOnce.
// Raises if an index is out of range.
using Locator = FunctionRef<void(int64_t first, int64_t count, int64_t* positions)>;

// Calls body(first, count, positions) on pieces of the rows [begin, end).
template <class Body>
void for_each_located(Locator locate, int64_t begin, int64_t end, Body body) {
  int64_t positions[kPositionsAtOnce];
  for (int64_t first = begin; first < end; first += kPositionsAtOnce) {
    const int64_t count = std::min(kPositionsAtOnce, end - first);
    locate(first, count, positions);
    body(first, count, positions);
  }
}

// Indices into one axis. A negative one counts from the end.
class AxisIndices {
 public:
  AxisIndices(const NodeScope& scope, const Tensor& indices, int64_t extent, int64_t stride);
  void operator()(int64_t first, int64_t count, int64_t* positions) const;
  Isa isa() const { return isa_; }

 private:
  const Tensor& indices_;
  int64_t extent_, stride_;
  Isa isa_;
};

// As in GatherElements: an index replaces one coordinate of its own place.
class ElementIndices {
 public:
  ElementIndices(const NodeScope& scope, const Tensor& indices, const Shape& data, int64_t axis);
  void operator()(int64_t first, int64_t count, int64_t* positions) const;

  // Of the data, with 0 for the indexed axis.
  const Shape& other_strides() const { return other_strides_; }

 private:
  AxisIndices along_axis_;
  const Shape& shape_;
  Shape other_strides_;
};

// As in GatherND: the last axis holds the leading coordinates, after the batch's, of a slice.
class TupleIndices {
 public:
  TupleIndices(const Tensor& indices, const Shape& data, int64_t batch_axes);
  void operator()(int64_t first, int64_t count, int64_t* positions) const;

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  // Of all the slices together.
  const Shape& selected_shape() const { return selected_shape_; }

 private:
  template <class Index>
  void locate(int64_t first, int64_t count, int64_t* positions) const;

  const Tensor& indices_;
  Shape extents_, selected_shape_;
  int64_t count_, width_, tuples_per_batch_, batch_stride_;
};

}  // namespace onnx_light
