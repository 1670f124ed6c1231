// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier, of ai.onnx.ml.
#include <optional>

#include "kernels/ml/forest_attributes.h"
#include "kernels/ml/scores.h"

namespace onnx_light {
namespace {

// In the precisions that the input may turn out to need.
class Forests {
 public:
  Forests(const Setup& setup, const ForestOutline& outline) {
    const DType type = setup.key_type();
    if (type != DType::Double) narrow_.emplace(outline);
    if (type == DType::Double || type == DType::Undefined) wide_.emplace(outline);
  }

  // `finish(first_row, rows, scores)` gets floats or doubles.
  template <class Finish>
  void score(const Context& ctx, Finish finish) const {
    const Tensor& x = ctx.input(0);
    if (wide_ && (x.dtype() == DType::Double || !narrow_)) return wide_->score(ctx, x, finish);
    narrow_->score(ctx, x, finish);
  }

 private:
  std::optional<Forest<float>> narrow_;
  std::optional<Forest<double>> wide_;
};

template <class T>
void add_to_rows(const std::vector<double>& base, T* scores, int64_t rows) {
  for (int64_t row = 0; !base.empty() && row < rows; ++row) {
    for (double value : base) *scores++ += static_cast<T>(value);
  }
}

template <class T>
void put_scores(Isa isa, const T* scores, int64_t first_row, int64_t rows, Tensor& y) {
  const int64_t columns = y.dim(1);
  convert(dtype_of<T>, scores, y.dtype(), y.raw() + first_row * columns * y.item_size(),
          rows * columns, isa);
}

class TreeRegression : public Kernel {
 public:
  explicit TreeRegression(Setup& setup) : TreeRegression(setup, outline_of(setup)) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const DType type = keeps_type_ ? x.dtype() : DType::Float;
    Tensor& y = ctx.output(0, type, {FeatureRows(x).rows, targets_});
    forests_.score(ctx, [&](int64_t first, int64_t rows, auto* scores) {
      add_to_rows(base_, scores, rows);
      transform_scores(ctx.isa(), transform_, scores, rows, targets_);
      put_scores(ctx.isa(), scores, first, rows, y);
    });
  }

 private:
  static bool is_linked(const Setup& setup) { return setup.node().op_type == "TreeEnsemble"; }

  static ForestOutline outline_of(const Setup& setup) {
    if (is_linked(setup)) return read_linked_forest(setup);
    ForestOutline outline = read_numbered_forest(setup, "target_");
    constexpr Aggregate kAggregates[] = {Aggregate::Sum, Aggregate::Average, Aggregate::Min,
                                         Aggregate::Max};
    outline.aggregate = kAggregates[setup.node().get_choice("aggregate_function",
                                                            {"SUM", "AVERAGE", "MIN", "MAX"})];
    outline.targets = setup.node().get_int("n_targets", 1);
    return outline;
  }

  TreeRegression(Setup& setup, const ForestOutline& outline)
      : forests_(setup, outline),
        base_(read_reals(setup, "base_values")),
        targets_(outline.targets),
        keeps_type_(is_linked(setup)) {
    OL_CHECK(base_.empty() || std::ssize(base_) == targets_, "base_values must have ", targets_,
             " entries, not ", base_.size());
    if (is_linked(setup)) {
      const int64_t transform = setup.node().get_int("post_transform", 0);
      OL_CHECK(transform >= 0 && transform <= 4, "there is no post_transform ", transform);
      transform_ = static_cast<Transform>(transform);
    } else {
      transform_ = read_transform(setup.node());
    }
  }

  Forests forests_;
  std::vector<double> base_;
  int64_t targets_;
  bool keeps_type_;
  Transform transform_;
};

// With two classes, converters give votes to one of them only, and mean the second's score by it:
// a probability if no weight is negative and nothing transforms it, and otherwise a margin.
class TreeClassification : public Kernel {
 public:
  explicit TreeClassification(Setup& setup)
      : labels_(read_class_labels(setup.node(), "classlabels_int64s")),
        base_(read_reals(setup, "base_values")),
        transform_(read_transform(setup.node())) {
    ForestOutline outline = read_numbered_forest(setup, "class_");
    outline.targets = labels_.size();
    one_score_ = outline.targets == 2;
    is_probability_ = transform_ == Transform::None || transform_ == Transform::Probit;
    for (const auto& vote : outline.votes) {
      one_score_ &=
          vote.target == outline.votes[0].target && (vote.target == 0 || vote.target == 1);
      is_probability_ &= vote.weight >= 0;
    }
    if (one_score_) {
      for (auto& vote : outline.votes) vote.target = 1;
      if (base_.size() == 1) base_.push_back(base_[0]);
    }
    OL_CHECK(base_.empty() || std::ssize(base_) == outline.targets, "base_values must have ",
             outline.targets, " entries, not ", base_.size());
    forests_.emplace(setup, outline);
  }

  void run(Context& ctx) const override {
    const int64_t count = FeatureRows(ctx.input(0)).rows, classes = labels_.size();
    Tensor& labels = ctx.output(0, labels_.dtype(), {count});
    Tensor& y = ctx.output(1, DType::Float, {count, classes});
    forests_->score(ctx, [&](int64_t first, int64_t rows, auto* scores) {
      add_to_rows(base_, scores, rows);
      for (int64_t row = 0; row < rows; ++row) {
        auto* own = scores + row * classes;
        if (one_score_) own[0] = is_probability_ ? 1 - own[1] : -own[1];
        put_label(labels_, best_of(own, classes), labels, first + row);
      }
      transform_scores(ctx.isa(), transform_, scores, rows, classes);
      put_scores(ctx.isa(), scores, first, rows, y);
    });
  }

 private:
  Tensor labels_;
  std::vector<double> base_;
  Transform transform_;
  bool one_score_, is_probability_;
  std::optional<Forests> forests_;
};

// An element is one row's way down one tree.
KernelDef forest_kernel(const char* op_type, int opset, TypeSet types) {
  return KernelDef(op_type, opset).domain(kMlDomain).types(types).parallel(4096);
}

OL_REGISTER(forest_kernel("TreeEnsemble", 5, DType::Float | DType::Double | DType::Float16)
                .create<TreeRegression>());
OL_REGISTER(forest_kernel("TreeEnsembleRegressor", 1, kFeatureTypes).create<TreeRegression>());
OL_REGISTER(forest_kernel("TreeEnsembleClassifier", 1, kFeatureTypes).create<TreeClassification>());

}  // namespace
}  // namespace onnx_light
