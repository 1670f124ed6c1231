#include "core/strided.h"

#include <cstring>

#include "core/error.h"

namespace onnx_light {

StridedLoop::StridedLoop(const Shape& shape, std::initializer_list<Shape> strides)
    : operands_(strides.size()) {
  OL_CHECK(operands_ <= kMaxOperands, "too many operands for a strided loop");
  const Shape* given = strides.begin();
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = !shape_.empty();
    for (int k = 0; merges && k < operands_; ++k) {
      merges = strides_[k].back() == given[k][axis] * shape[axis];
    }
    if (!merges) {
      shape_.push_back(1);
      for (int k = 0; k < operands_; ++k) strides_[k].push_back(0);
    }
    shape_.back() *= shape[axis];
    for (int k = 0; k < operands_; ++k) strides_[k].back() = given[k][axis];
  }
  if (shape_.empty()) {
    shape_.push_back(1);
    for (int k = 0; k < operands_; ++k) strides_[k].push_back(1);
  }
}

void StridedLoop::for_each_run(int64_t begin, int64_t end, Body body) const {
  if (begin >= end) return;
  const int64_t last = shape_.size() - 1;
  Shape index = Shape::filled(shape_.size(), 0);
  int64_t offsets[kMaxOperands] = {};
  const auto move = [&](int64_t axis, int64_t distance) {
    index[axis] += distance;
    for (int k = 0; k < operands_; ++k) offsets[k] += distance * strides_[k][axis];
  };
  for (int64_t axis = last, rest = begin; rest > 0; rest /= shape_[axis--]) {
    move(axis, rest % shape_[axis]);
  }
  for (int64_t position = begin;;) {
    const int64_t count = std::min(end - position, shape_[last] - index[last]);
    body(position, offsets, count);
    position += count;
    if (position == end) return;
    if (index[last]) move(last, -index[last]);
    int64_t axis = last - 1;
    for (; index[axis] + 1 == shape_[axis]; --axis) move(axis, -index[axis]);
    move(axis, 1);
  }
}

void gather_elements(DType type, const void* source, int64_t step, void* target, int64_t count) {
  if (step == 1) return copy_elements(type, source, target, count);
  if (step == 0) return fill_elements(type, source, target, count);
  if (type == DType::String) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<std::string*>(target)[i] = static_cast<const std::string*>(source)[i * step];
    }
    return;
  }
  dispatch_by_size(type, [=]<class T>() {
    constexpr int64_t kSize = sizeof(T);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(static_cast<char*>(target) + i * kSize,
                  static_cast<const char*>(source) + i * step * kSize, kSize);
    }
  });
}

Tensor broadcast_to(const NodeScope& scope, const Tensor& tensor, const Shape& shape) {
  const StridedLoop loop(shape, {broadcast_strides(tensor.shape(), shape)});
  if (shape.product() == tensor.size()) return tensor.reshaped(shape);
  Tensor result(tensor.dtype(), shape);
  const int64_t size = tensor.item_size();
  scope.parallel_for(result.size(), [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](int64_t position, const int64_t* offsets, int64_t count) {
      gather_elements(tensor.dtype(), tensor.raw() + offsets[0] * size, loop.step(0),
                      result.raw() + position * size, count);
    });
  });
  return result;
}

}  // namespace onnx_light
