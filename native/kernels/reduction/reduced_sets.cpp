#include "kernels/reduction/reduced_sets.h"

namespace onnx_light {
namespace {

// `shape` with 1 for the dimensions that are in `axes`, or for those that are not.
Shape collapse(Shape shape, const Shape& axes, bool listed) {
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (axes.contains(axis) == listed) shape[axis] = 1;
  }
  return shape;
}

template <class Visit>
void for_each_value(const Tensor& x, const ReducedSets& sets, int64_t set, Visit visit) {
  const bool is_float = x.dtype() == DType::Float;
  sets.for_each_run(set, [&](int64_t offset, int64_t step, int64_t count) {
    for (; count > 0; --count, offset += step) {
      visit(is_float ? x.raw<float>()[offset] : x.raw<double>()[offset]);
    }
  });
}

template <class Term>
ScaledSum sum_in_units(const Tensor& x, const ReducedSets& sets, int64_t set, Term term) {
  double largest = 0;
  for_each_value(x, sets, set, [&](double value) {
    if (__builtin_fabs(value) > largest || value != value) largest = __builtin_fabs(value);
  });
  if (largest == 0 || largest != largest) return {1, largest};
  const double unit = __builtin_isinf(largest) ? 1 : largest;
  // Compensated, since the largest terms may cancel.
  double sum = 0, lost = 0;
  for_each_value(x, sets, set, [&](double value) {
    const double addend = term(value / unit), next = sum + addend, kept = next - sum;
    lost += (sum - (next - kept)) + (addend - kept);
    sum = next;
  });
  return {unit, __builtin_isfinite(sum) ? sum + lost : sum};
}

double integer_power(double base, int64_t p) {
  double result = 1;
  for (; p > 0; p >>= 1, base *= base) result *= p & 1 ? base : 1;
  return result;
}

}  // namespace

ReducedSets::ReducedSets(const Shape& shape, const Shape& axes)
    : kept_shape_(collapse(shape, axes, true)),
      strides_(contiguous_strides(shape)),
      count_(kept_shape_.product()),
      set_size_(collapse(shape, axes, false).product()),
      members_(collapse(shape, axes, false), {strides_}) {}

void ReducedSets::for_each_run(int64_t set,
                               FunctionRef<void(int64_t, int64_t, int64_t)> body) const {
  if (set_size_ == 0) return;
  int64_t first = 0;
  for (int64_t axis = kept_shape_.size() - 1; set > 0; set /= kept_shape_[axis--]) {
    first += set % kept_shape_[axis] * strides_[axis];
  }
  members_.for_each_run(0, set_size_, [&](int64_t, const int64_t* offsets, int64_t count) {
    body(first + offsets[0], members_.step(0), count);
  });
}

ScaledSum scaled_sum(const Tensor& x, const ReducedSets& sets, int64_t set) {
  return sum_in_units(x, sets, set, [](double value) { return value; });
}

ScaledSum scaled_power_sum(const Tensor& x, const ReducedSets& sets, int64_t set, int64_t p) {
  return sum_in_units(x, sets, set,
                      [p](double value) { return integer_power(__builtin_fabs(value), p); });
}

}  // namespace onnx_light
