// What surrounds a fold: the type to compute in, empty sets, and sums that left the type's range.
#include <limits>

#include "kernels/reduction/reduce.h"
#include "kernels/reduction/reduced_sets.h"

namespace onnx_light {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

DType working_type(DType type, Fold fold, Finish finish) {
  if (kFloats.contains(type)) return type == DType::Double ? type : DType::Float;
  if (fold == Fold::LogSumExp || finish == Finish::SquareRoot || finish == Finish::Logarithm) {
    return DType::Double;
  }
  if (item_size(type) == 8) return type;
  return type == DType::UInt32 || finish == Finish::Divide ? DType::Int64 : DType::Int32;
}

Tensor extreme_value(DType type, bool lowest) {
  if (kFloats.contains(type)) return Tensor::scalar(type, lowest ? -kInfinity : kInfinity);
  Tensor value(type, {});
  dispatch<bool, int8_t, uint8_t, int32_t, uint32_t, int64_t, uint64_t>(type, [&]<class T>() {
    *value.data<T>() = lowest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  });
  return value;
}

Tensor value_of_empty_set(DType type, Fold fold, Finish finish) {
  if (fold == Fold::Max || fold == Fold::LogSumExp || finish == Finish::Logarithm) {
    return extreme_value(type, true);
  }
  if (fold == Fold::Min) return extreme_value(type, false);
  if (finish == Finish::Divide && kFloats.contains(type)) {
    return Tensor::scalar(type, std::numeric_limits<double>::quiet_NaN());
  }
  return Tensor::scalar(type, fold == Fold::Product);
}

Tensor reduce_empty(const Tensor& x, const Shape& axes, Fold fold, Finish finish) {
  Shape shape = x.shape();
  for (int64_t axis : axes) shape[axis] = 1;
  Tensor y(x.dtype(), shape);
  fill_elements(y.dtype(), value_of_empty_set(y.dtype(), fold, finish).raw(), y.raw(), y.size());
  return y;
}

Tensor integer_mean(const NodeScope& scope, const Tensor& x, const Shape& axes) {
  Tensor y = fold_axes(scope, x, axes, Fold::Sum);
  dispatch<int64_t, uint64_t>(y.dtype(), [&]<class T>() {
    const T divisor = x.size() / y.size();
    for (int64_t i = 0; i < y.size(); ++i) y.raw<T>()[i] /= divisor;
  });
  return y;
}

// Computes again, slowly, the means or norms whose sums may have left the range of T.
template <class T>
void repair(const NodeScope& scope, const Tensor& x, const Shape& axes, bool is_mean, Tensor& y) {
  T* out = y.data<T>();
  const auto is_sound = [is_mean](T v) { return is_mean ? v - v == 0 : is_reliable_norm(v); };
  int64_t first = 0;
  while (first < y.size() && is_sound(out[first])) ++first;
  if (first == y.size()) return;
  const ReducedSets sets(x.shape(), axes);
  scope.parallel_for(y.size(), sets.set_size(), [&](int64_t begin, int64_t end) {
    for (int64_t set = begin; set < end; ++set) {
      if (is_sound(out[set])) continue;
      const auto [unit, sum] =
          is_mean ? scaled_sum(x, sets, set) : scaled_power_sum(x, sets, set, 2);
      out[set] = unit * (is_mean ? sum / sets.set_size() : __builtin_sqrt(sum));
    }
  });
}

}  // namespace

Tensor reduce_axes(const NodeScope& scope, const Tensor& x, const Shape& axes, Fold fold,
                   Finish finish) {
  if (x.size() == 0) return reduce_empty(x, axes, fold, finish);
  const Tensor wide = scope.cast(x, working_type(x.dtype(), fold, finish));
  if (finish == Finish::Divide && kIntegers.contains(x.dtype())) {
    return scope.cast(integer_mean(scope, wide, axes), x.dtype());
  }
  Tensor y = fold_axes(scope, wide, axes, fold, finish);
  if (finish == Finish::Divide || finish == Finish::SquareRoot) {
    dispatch<float, double>(
        y.dtype(), [&]<class T>() { repair<T>(scope, wide, axes, finish == Finish::Divide, y); });
  }
  return scope.cast(y, x.dtype());
}

}  // namespace onnx_light
