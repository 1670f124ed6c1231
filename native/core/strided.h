// Walking several tensors at once, each with its own strides.
#pragma once

#include "core/context.h"

namespace onnx_light {

// Merges the dimensions that every operand crosses evenly, so that runs are as long as can be.
//
//   StridedLoop loop(y.shape(), {broadcast_strides(x.shape(), y.shape())});
//   loop.for_each_run(0, y.size(), [&](int64_t position, const int64_t* offsets, int64_t count) {
//     for (int64_t i = 0; i < count; ++i) out[position + i] = in[offsets[0] + i * loop.step(0)];
//   });
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 4;
  using Body = FunctionRef<void(int64_t position, const int64_t* offsets, int64_t count)>;

  StridedLoop(const Shape& shape, std::initializer_list<Shape> strides);

  // After merging; there is at least one dimension.
  const Shape& shape() const { return shape_; }
  const Shape& strides(int operand) const { return strides_[operand]; }
  int64_t run_length() const { return shape_.back(); }
  int64_t step(int operand) const { return strides_[operand].back(); }

  // Covers the row-major positions [begin, end), a run along the last dimension at a time.
  void for_each_run(int64_t begin, int64_t end, Body body) const;

 private:
  int operands_;
  Shape shape_;
  Shape strides_[kMaxOperands];
};

// target[i] = source[i * step], for any type.
void gather_elements(DType type, const void* source, int64_t step, void* target, int64_t count);

// `tensor` repeated to fill `shape`; a view if nothing repeats.
Tensor broadcast_to(const NodeScope& scope, const Tensor& tensor, const Shape& shape);

}  // namespace onnx_light
