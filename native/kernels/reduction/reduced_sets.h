// The elements that each output of a reduction stands for, visited one output at a time.
#pragma once

#include "core/strided.h"

namespace onnx_light {

class ReducedSets {
 public:
  // `axes` are distinct and not negative.
  ReducedSets(const Shape& shape, const Shape& axes);

  // The input's shape, with 1 for each reduced axis.
  const Shape& kept_shape() const { return kept_shape_; }
  int64_t count() const { return count_; }
  int64_t set_size() const { return set_size_; }

  // The elements of a run are at offset + i * step.
  void for_each_run(int64_t set,
                    FunctionRef<void(int64_t offset, int64_t step, int64_t count)> body) const;

 private:
  Shape kept_shape_, strides_;
  int64_t count_, set_size_;
  StridedLoop members_;
};

// A sum over one set, in units of the set's largest magnitude, so that it neither overflows nor
// underflows. The unit is 1 if that magnitude is zero or infinite.
struct ScaledSum {
  double unit, sum;
};

// Both are scalar code for FLOAT or DOUBLE. The second sums |x / unit| to the power p, from 1 up.
ScaledSum scaled_sum(const Tensor& x, const ReducedSets& sets, int64_t set);
ScaledSum scaled_power_sum(const Tensor& x, const ReducedSets& sets, int64_t set, int64_t p);

// Whether a norm that was summed in T is clear of overflow, and of squares that underflowed.
template <class T>
bool is_reliable_norm(T norm) {
  return sizeof(T) == 4 ? norm > 0x1p-45f && norm < 0x1p120f : norm > 0x1p-470 && norm < 0x1p1000;
}

}  // namespace onnx_light
