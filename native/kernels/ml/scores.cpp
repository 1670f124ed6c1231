#include "kernels/ml/scores.h"

#include "kernels/ml/feature_loops.h"
#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

// SOFTMAX_ZERO leaves a score this small at zero.
constexpr double kAsGoodAsZero = 1e-7;

// Newton's method on the distribution function, from a start on the side where it converges.
double probit(double p) {
  if (!(p > 0 && p < 1)) return p == 0 || p == 1 ? (p - 0.5) * __builtin_inf() : __builtin_nan("");
  constexpr double kSqrtHalf = 0.7071067811865476, kPeakDensity = 0.3989422804014327;
  const double tail = std::min(p, 1 - p);
  double x = -__builtin_sqrt(-2 * __builtin_log(2 * tail));
  for (int i = 0; i < 6; ++i) {
    const double mass = __builtin_erfc(-x * kSqrtHalf) / 2;
    x -= __builtin_log(mass / tail) * mass / (kPeakDensity * __builtin_exp(-x * x / 2));
  }
  return p < 0.5 ? x : -x;
}

template <class T>
void transform_exactly(Transform transform, T* scores, int64_t rows, int64_t columns) {
  if (transform == Transform::None) return;
  if (transform == Transform::Logistic || transform == Transform::Probit) {
    for (T* s = scores; s < scores + rows * columns; ++s) {
      *s = transform == Transform::Probit ? probit(*s) : 1 / (1 + __builtin_exp(-*s));
    }
    return;
  }
  for (T* row = scores; row < scores + rows * columns; row += columns) {
    const double largest = row[best_of(row, columns)];
    double sum = 0;
    for (T* s = row; s < row + columns; ++s) {
      const bool stays = transform == Transform::SoftmaxZero && __builtin_fabs(*s) <= kAsGoodAsZero;
      *s = stays ? 0 : __builtin_exp(*s - largest);
      sum += *s;
    }
    for (T* s = row; s < row + columns; ++s) *s = sum == 0 ? 1.0 / columns : *s / sum;
  }
}

}  // namespace

FeatureRows::FeatureRows(const Tensor& x) {
  OL_CHECK(x.rank() == 1 || x.rank() == 2, "the input must be of shape [N, C] or [C], not ",
           x.shape());
  rows = x.rank() == 2 ? x.dim(0) : 1;
  width = x.dim(-1);
}

Transform read_transform(const Node& node) {
  return static_cast<Transform>(
      node.get_choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

void transform_scores(Isa isa, Transform transform, float* scores, int64_t rows, int64_t columns) {
  if (transform == Transform::Softmax) return OL_SIMD(isa, softmax_scores)(scores, rows, columns);
  if (transform == Transform::Logistic)
    return OL_SIMD(isa, logistic_scores)(scores, rows * columns);
  transform_exactly(transform, scores, rows, columns);
}

void transform_scores(Isa, Transform transform, double* scores, int64_t rows, int64_t columns) {
  transform_exactly(transform, scores, rows, columns);
}

Tensor read_class_labels(const Node& node, std::string_view integer_attribute) {
  const bool are_strings = !node.get_strings("classlabels_strings").empty();
  OL_CHECK(are_strings == node.get_ints(integer_attribute).empty(), "exactly one of ",
           integer_attribute, " and classlabels_strings must list the classes");
  return attribute_values(node, are_strings ? "classlabels_strings" : integer_attribute);
}

}  // namespace onnx_light
