// SVMRegressor and SVMClassifier, of ai.onnx.ml. Their attributes are those of a LIBSVM model.
#include <algorithm>

#include "kernels/ml/feature_loops.h"
#include "kernels/ml/scores.h"

namespace onnx_light {
namespace {

// Without support vectors the model is linear, and its coefficients stand in for them.
class SupportVectors {
 public:
  SupportVectors(const Node& node, int64_t count, bool is_linear) : count_(count) {
    const std::vector<float>& parameters = node.get_floats("kernel_params");
    OL_CHECK(parameters.empty() || parameters.size() == 3,
             "kernel_params must be gamma, coef0 and degree");
    const int kind = node.get_choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
    kernel_ = {static_cast<SvmKernel::Kind>(is_linear ? 0 : kind), 0, 0, 0};
    if (!parameters.empty()) kernel_ = {kernel_.kind, parameters[0], parameters[1], parameters[2]};

    const char* name = is_linear ? "coefficients" : "support_vectors";
    const std::vector<float>& vectors = node.get_floats(name);
    OL_CHECK(count > 0 && !vectors.empty() && vectors.size() % count == 0, "the ", vectors.size(),
             " ", name, " do not make ", count, " equal rows");
    width_ = vectors.size() / count;
    panels_ = Tensor::zeros(DType::Float, {(count - 1) / kPanelVectors + 1, width_, kPanelVectors});
    for (int64_t v = 0; v < count; ++v) {
      float* column =
          panels_.data<float>() + v / kPanelVectors * width_ * kPanelVectors + v % kPanelVectors;
      for (int64_t f = 0; f < width_; ++f) column[f * kPanelVectors] = vectors[v * width_ + f];
    }
  }

  int64_t count() const { return count_; }

  // Calls body(row, values, scratch) with the kernel function of the row and each vector.
  void for_each_row(const Context& ctx, int64_t scratch_size,
                    FunctionRef<void(int64_t, const float*, float*)> body) const {
    const FeatureRows shape(ctx.input(0));
    OL_CHECK(shape.width == width_, "the model is for ", width_,
             " features, but the input is of shape ", ctx.input(0).shape());
    const Tensor x = ctx.cast(ctx.input(0), DType::Float);
    ctx.parallel_for(shape.rows, panels_.size(), [&](int64_t row, int64_t end) {
      Scratch<float> values(panels_.dim(0) * kPanelVectors), scratch(scratch_size);
      for (; row < end; ++row) {
        OL_SIMD(ctx.isa(), svm_kernel_values)(kernel_, x.data<float>() + row * width_, width_,
                                              panels_.data<float>(), panels_.dim(0), values.data());
        body(row, values.data(), scratch.data());
      }
    });
  }

 private:
  int64_t count_, width_;
  SvmKernel kernel_;
  Tensor panels_;
};

class SvmRegressor : public Kernel {
 public:
  explicit SvmRegressor(Setup& setup)
      : supports_(setup.node().get_int("n_supports", 0)),
        vectors_(setup.node(), supports_ ? supports_ : 1, !supports_),
        weights_(supports_ ? setup.node().get_floats("coefficients") : std::vector<float>{1}),
        one_class_(setup.node().get_int("one_class", 0)),
        transform_(read_transform(setup.node())) {
    const std::vector<float>& rho = setup.node().get_floats("rho");
    OL_CHECK(!rho.empty(), "attribute 'rho' is required");
    OL_CHECK(std::ssize(weights_) >= vectors_.count(), "coefficients must have ", vectors_.count(),
             " entries, not ", weights_.size());
    rho_ = rho[0];
  }

  void run(Context& ctx) const override {
    const int64_t rows = FeatureRows(ctx.input(0)).rows;
    float* y = ctx.output(0, DType::Float, {rows, 1}).data<float>();
    const auto sum = OL_SIMD(ctx.isa(), weighted_sum);
    vectors_.for_each_row(ctx, 0, [&](int64_t row, const float* values, float*) {
      const float score = sum(weights_.data(), values, vectors_.count()) + rho_;
      y[row] = !one_class_ ? score : score > 0 ? 1 : -1;
    });
    transform_scores(ctx.isa(), transform_, y, rows, 1);
  }

 private:
  int64_t supports_;
  SupportVectors vectors_;
  std::vector<float> weights_;
  bool one_class_;
  Transform transform_;
  float rho_;
};

// Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004). It stops
// as early as LIBSVM's does, since that decides the third digit. wins[i][j] is P(i | i or j).
void couple_pairs(const float* wins, int64_t classes, float* scratch, float* chances) {
  float *q = scratch, *pulls = scratch + classes * classes;
  for (int64_t i = 0; i < classes; ++i) {
    float losses = 0;
    for (int64_t j = 0; j < classes; ++j) {
      if (j == i) continue;
      losses += wins[j * classes + i] * wins[j * classes + i];
      q[i * classes + j] = -wins[j * classes + i] * wins[i * classes + j];
    }
    q[i * classes + i] = losses;
    chances[i] = 1.0f / classes;
  }
  constexpr int kMostRounds = 100;
  for (int round = 0; round < kMostRounds; ++round) {
    float energy = 0, imbalance = 0;
    for (int64_t i = 0; i < classes; ++i) {
      pulls[i] = 0;
      for (int64_t j = 0; j < classes; ++j) pulls[i] += q[i * classes + j] * chances[j];
      energy += chances[i] * pulls[i];
    }
    for (int64_t i = 0; i < classes; ++i) {
      imbalance = std::max(imbalance, __builtin_fabsf(pulls[i] - energy));
    }
    if (imbalance < 0.005f / classes) return;
    for (int64_t i = 0; i < classes; ++i) {
      const float own = q[i * classes + i], change = (energy - pulls[i]) / own;
      const float shrink = 1 / (1 + change);
      chances[i] += change;
      energy = (energy + change * (change * own + 2 * pulls[i])) * shrink * shrink;
      for (int64_t j = 0; j < classes; ++j) {
        pulls[j] = (pulls[j] + change * q[i * classes + j]) * shrink;
        chances[j] *= shrink;
      }
    }
  }
}

class SvmClassifier : public Kernel {
 public:
  explicit SvmClassifier(Setup& setup)
      : labels_(read_class_labels(setup.node(), "classlabels_ints")),
        classes_(labels_.size()),
        pairs_(classes_ * (classes_ - 1) / 2),
        starts_(class_starts(setup.node())),
        is_linear_(starts_.back() == 0),
        vectors_(setup.node(), is_linear_ ? classes_ : starts_.back(), is_linear_),
        weights_(setup.node().get_floats("coefficients")),
        rho_(setup.node().get_floats("rho")),
        slopes_(setup.node().get_floats("prob_a")),
        shifts_(setup.node().get_floats("prob_b")),
        transform_(read_transform(setup.node())) {
    OL_CHECK(std::ssize(rho_) >= (is_linear_ ? 1 : pairs_), "rho has too few entries");
    if (is_linear_) return;
    OL_CHECK(classes_ > 1 && starts_.size() == classes_ + 1,
             "vectors_per_class must have an entry for each of two or more classes");
    OL_CHECK(std::ssize(weights_) >= (classes_ - 1) * vectors_.count(), "coefficients must have ",
             (classes_ - 1) * vectors_.count(), " entries, not ", weights_.size());
    OL_CHECK(slopes_.size() == shifts_.size() && (slopes_.empty() || std::ssize(slopes_) >= pairs_),
             "prob_a and prob_b must each have ", pairs_, " entries");
  }

  void run(Context& ctx) const override {
    const int64_t rows = FeatureRows(ctx.input(0)).rows;
    const int64_t columns = is_linear_ || !slopes_.empty() || classes_ == 2 ? classes_ : pairs_;
    Tensor& labels = ctx.output(0, labels_.dtype(), {rows});
    float* y = ctx.output(1, DType::Float, {rows, columns}).data<float>();
    const int64_t scratch_size = is_linear_ ? 0 : pairs_ + 2 * classes_ * (classes_ + 1);
    vectors_.for_each_row(ctx, scratch_size, [&](int64_t row, const float* values, float* scratch) {
      float* scores = y + row * columns;
      for (int64_t i = 0; is_linear_ && i < classes_; ++i) scores[i] = values[i] + rho_[0];
      const int64_t best =
          is_linear_ ? best_of(scores, classes_) : vote(ctx.isa(), values, scratch, scores);
      put_label(labels_, best, labels, row);
    });
    transform_scores(ctx.isa(), transform_, y, rows, columns);
  }

 private:
  static Shape class_starts(const Node& node) {
    Shape starts = {0};
    for (int64_t count : node.get_ints("vectors_per_class")) {
      OL_CHECK(count >= 0, "a class cannot have ", count, " vectors");
      starts.push_back(checked_add(starts.back(), count));
    }
    return starts;
  }

  // One class against another, for every pair. Returns the class that wins most often.
  int64_t vote(Isa isa, const float* values, float* scratch, float* scores) const {
    float *margins = scratch, *votes = margins + pairs_, *wins = votes + classes_;
    const auto part = [&](int64_t owner, int64_t weight_row) {
      return OL_SIMD(isa, weighted_sum)(&weights_[weight_row * vectors_.count()] + starts_[owner],
                                        values + starts_[owner],
                                        starts_[owner + 1] - starts_[owner]);
    };
    std::fill_n(votes, classes_, 0);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const float margin = margins[pair] = part(i, j - 1) + part(j, i) + rho_[pair];
        ++votes[margin > 0 ? i : j];
        if (slopes_.empty()) continue;
        const float chance = 1 / (1 + __builtin_expf(margin * slopes_[pair] + shifts_[pair]));
        wins[i * classes_ + j] = std::clamp(chance, 1e-7f, 1 - 1e-7f);
        wins[j * classes_ + i] = 1 - wins[i * classes_ + j];
      }
    }
    if (!slopes_.empty()) {
      couple_pairs(wins, classes_, wins + classes_ * classes_, scores);
    } else if (classes_ == 2) {
      scores[0] = -margins[0], scores[1] = margins[0];
    } else {
      std::copy_n(margins, pairs_, scores);
    }
    return best_of(votes, classes_);
  }

  Tensor labels_;
  int64_t classes_, pairs_;
  Shape starts_;  // Of each class's vectors, and then their end.
  bool is_linear_;
  SupportVectors vectors_;
  std::vector<float> weights_, rho_, slopes_, shifts_;
  Transform transform_;
};

// An element is one multiply-add.
KernelDef svm_kernel(const char* op_type) {
  return KernelDef(op_type, 1).domain(kMlDomain).types(kFeatureTypes).parallel(262144);
}

OL_REGISTER(svm_kernel("SVMRegressor").create<SvmRegressor>());
OL_REGISTER(svm_kernel("SVMClassifier").create<SvmClassifier>());

}  // namespace
}  // namespace onnx_light
