// What the classifiers and regressors of ai.onnx.ml share: their rows, labels and post-transforms.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

inline constexpr const char* kMlDomain = "ai.onnx.ml";
inline constexpr TypeSet kFeatureTypes = DType::Float | DType::Double | DType::Int32 | DType::Int64;

// An input of shape [rows, width], or [width] for one row.
struct FeatureRows {
  explicit FeatureRows(const Tensor& x);
  int64_t rows, width;
};

// Numbered as TreeEnsemble's attribute is.
enum class Transform { None, Softmax, Logistic, SoftmaxZero, Probit };

// From the attribute `post_transform`, where it is a word.
Transform read_transform(const Node& node);

void transform_scores(Isa isa, Transform transform, float* scores, int64_t rows, int64_t columns);
void transform_scores(Isa isa, Transform transform, double* scores, int64_t rows, int64_t columns);

// The strings of `classlabels_strings`, or else the integers of `integer_attribute`.
Tensor read_class_labels(const Node& node, std::string_view integer_attribute);

// target[row] = labels[choice]
inline void put_label(const Tensor& labels, int64_t choice, Tensor& target, int64_t row) {
  if (labels.dtype() == DType::String) {
    target.raw<std::string>()[row] = labels.raw<std::string>()[choice];
  } else {
    target.raw<int64_t>()[row] = labels.raw<int64_t>()[choice];
  }
}

// The position of the first largest.
template <class T>
int64_t best_of(const T* scores, int64_t count) {
  int64_t best = 0;
  T largest = scores[0];
  for (int64_t i = 1; i < count; ++i) {
    best = scores[i] > largest ? i : best;
    largest = scores[i] > largest ? scores[i] : largest;
  }
  return best;
}

}  // namespace onnx_light
