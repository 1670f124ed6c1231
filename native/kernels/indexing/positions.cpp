#include "kernels/indexing/positions.h"

#include "core/error.h"
#include "core/strided.h"
#include "kernels/indexing/index_loops.h"

namespace onnx_light {
namespace {

void require_index_type(const Tensor& indices) {
  OL_CHECK(indices.dtype() == DType::Int32 || indices.dtype() == DType::Int64,
           "indices must be of type INT32 or INT64, not ", indices.dtype());
}

}  // namespace

AxisIndices::AxisIndices(const NodeScope& scope, const Tensor& indices, int64_t extent,
                         int64_t stride)
    : indices_(indices), extent_(extent), stride_(stride), isa_(scope.isa()) {
  require_index_type(indices);
}

void AxisIndices::operator()(int64_t first, int64_t count, int64_t* positions) const {
  const auto run = [&](auto loop, const auto* indices) {
    if (loop(indices + first, count, extent_, stride_, positions)) return;
    for (int64_t i = 0; i < count; ++i)
      resolve_index(indices[first + i], extent_);  // Names the culprit.
  };
  if (indices_.dtype() == DType::Int64) {
    run(OL_SIMD(isa_, resolve_int64), indices_.raw<int64_t>());
  } else {
    run(OL_SIMD(isa_, resolve_int32), indices_.raw<int32_t>());
  }
}

ElementIndices::ElementIndices(const NodeScope& scope, const Tensor& indices, const Shape& data,
                               int64_t axis)
    : along_axis_(scope, indices, data[axis], data.product(axis + 1, data.size())),
      shape_(indices.shape()),
      other_strides_(contiguous_strides(data)) {
  bool fits = shape_.size() == data.size();
  for (int64_t k = 0; fits && k < data.size(); ++k) fits = k == axis || shape_[k] <= data[k];
  OL_CHECK(fits, "indices of shape ", shape_, " do not fit data of shape ", data);
  other_strides_[axis] = 0;
}

void ElementIndices::operator()(int64_t first, int64_t count, int64_t* positions) const {
  along_axis_(first, count, positions);
  const StridedLoop loop(shape_, {other_strides_});
  const int64_t step = loop.step(0);
  loop.for_each_run(first, first + count, [&](int64_t at, const int64_t* offsets, int64_t length) {
    OL_SIMD(along_axis_.isa(), add_ramp)(positions + (at - first), length, offsets[0], step);
  });
}

TupleIndices::TupleIndices(const Tensor& indices, const Shape& data, int64_t batch_axes)
    : indices_(indices) {
  require_index_type(indices);
  const Shape& shape = indices.shape();
  OL_CHECK(batch_axes >= 0 && batch_axes < shape.size() && batch_axes < data.size() &&
               shape.back() <= data.size() - batch_axes &&
               shape.slice(0, batch_axes) == data.slice(0, batch_axes),
           "indices of shape ", shape, " do not fit data of shape ", data, " with ", batch_axes,
           " batch axes");
  const int64_t first_whole_axis = batch_axes + shape.back();
  extents_ = data.slice(batch_axes, first_whole_axis);
  selected_shape_ = shape.slice(0, shape.size() - 1);
  count_ = selected_shape_.product();
  tuples_per_batch_ = selected_shape_.product(batch_axes, selected_shape_.size());
  selected_shape_.append(data.slice(first_whole_axis, data.size()));
  width_ = data.product(first_whole_axis, data.size());
  batch_stride_ = data.product(batch_axes, data.size());
}

void TupleIndices::operator()(int64_t first, int64_t count, int64_t* positions) const {
  indices_.dtype() == DType::Int64 ? locate<int64_t>(first, count, positions)
                                   : locate<int32_t>(first, count, positions);
}

template <class Index>
void TupleIndices::locate(int64_t first, int64_t count, int64_t* __restrict positions) const {
  const int64_t length = extents_.size();
  const Index* tuple = indices_.raw<Index>() + first * length;
  int64_t batch = first / tuples_per_batch_ * batch_stride_;
  int64_t left_in_batch = tuples_per_batch_ - first % tuples_per_batch_;
  for (int64_t i = 0; i < count; ++i, tuple += length) {
    int64_t row = 0;
    for (int64_t k = 0; k < length; ++k)
      row = row * extents_[k] + resolve_index(tuple[k], extents_[k]);
    positions[i] = batch + row * width_;
    if (--left_in_batch == 0) left_in_batch = tuples_per_batch_, batch += batch_stride_;
  }
}

}  // namespace onnx_light
