// TreeEnsemble, of ai.onnx.ml.
#include "core/kernel.h"
#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

// A step waits for the one before it, so this many rows go down a tree side by side.
constexpr int kRowsAtOnce = 8;
// Rows that visit one tree before the next, while it is in the cache.
constexpr int64_t kRowsPerBlock = 8 * kRowsAtOnce;

// How a feature compares with a split. A mode is the set of outcomes that take the true branch.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kMissing = 8 };
constexpr uint8_t kModes[] = {
    kLess | kEqual, kLess, kGreater | kEqual, kGreater, kEqual, kLess | kGreater | kMissing, 0};
constexpr int64_t kMemberMode = 6;

// A leaf is a node too, and both its branches lead to itself.
struct TreeNode {
  double value;     // The split, or the weight.
  int32_t next[2];  // When false, and when true.
  int32_t feature;
  int32_t target;   // Of a leaf.
  int32_t members;  // Where its set starts in the list of members; otherwise negative.
  uint8_t when_true;
};

enum class Aggregate { Average, Sum, Min, Max };
enum class Transform { None, Softmax, Logistic, SoftmaxZero, Probit };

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

void transform_scores(Transform transform, double* scores, int64_t count) {
  if (transform == Transform::Logistic || transform == Transform::Probit) {
    for (double* s = scores; s < scores + count; ++s) {
      *s = transform == Transform::Probit ? probit(*s) : 1 / (1 + __builtin_exp(-*s));
    }
  } else if (transform != Transform::None) {
    double largest = scores[0], sum = 0;
    for (int64_t i = 1; i < count; ++i) largest = std::max(largest, scores[i]);
    for (double* s = scores; s < scores + count; ++s) {
      const bool stays_zero = transform == Transform::SoftmaxZero && __builtin_fabs(*s) <= 1e-7;
      sum += * s = stays_zero ? 0 : __builtin_exp(*s - largest);
    }
    for (int64_t i = 0; i < count; ++i) scores[i] = sum == 0 ? 1.0 / count : scores[i] / sum;
  }
}

class TreeEnsemble : public Kernel {
 public:
  explicit TreeEnsemble(Setup& setup) : roots_(setup.node().get_ints("tree_roots")) {
    const Node& node = setup.node();
    const int64_t aggregate = node.get_int("aggregate_function", 1);
    const int64_t transform = node.get_int("post_transform", 0);
    OL_CHECK(aggregate >= 0 && aggregate <= 3, "there is no aggregate_function ", aggregate);
    OL_CHECK(transform >= 0 && transform <= 4, "there is no post_transform ", transform);
    aggregate_ = static_cast<Aggregate>(aggregate), transform_ = static_cast<Transform>(transform);
    targets_ = node.get_int("n_targets", 1);
    OL_CHECK(targets_ > 0 && targets_ < INT32_MAX, "n_targets cannot be ", targets_);
    read_branches(setup);
    read_leaves(setup);
    require_no_cycle();
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    OL_CHECK(x.rank() == 2 && x.dim(1) >= features_, "the input must be of shape [N, ", features_,
             "] or wider, not ", x.shape());
    const int64_t width = x.dim(1);
    Tensor& y = ctx.output(0, x.dtype(), {x.dim(0), targets_});
    ctx.parallel_for(x.dim(0), roots_.size(), [&](int64_t begin, int64_t end) {
      Scratch<double> features(checked_mul(kRowsPerBlock, width)), scores(kRowsPerBlock * targets_);
      for (int64_t first = begin; first < end; first += kRowsPerBlock) {
        const int64_t rows = std::min(kRowsPerBlock, end - first);
        convert(x.dtype(), x.raw() + first * width * x.item_size(), DType::Double, features.data(),
                rows * width, ctx.isa());
        score_rows(features.data(), width, rows, scores.data());
        convert(DType::Double, scores.data(), y.dtype(), y.raw() + first * targets_ * y.item_size(),
                rows * targets_, ctx.isa());
      }
    });
  }

 private:
  static Tensor reals(const Setup& setup, std::string_view name) {
    return setup.cast(attribute_values(setup.node(), name), DType::Double);
  }

  void read_branches(const Setup& setup) {
    const Node& node = setup.node();
    const Tensor splits = reals(setup, "nodes_splits");
    branches_ = splits.size();
    const auto list = [&](std::string_view name) {
      const Shape values = attribute_values(node, name).to_ints();
      OL_CHECK(values.size() == branches_, name, " must have ", branches_, " entries");
      return values;
    };
    const Shape modes = list("nodes_modes"), features = list("nodes_featureids");
    const Shape next[] = {list("nodes_falsenodeids"), list("nodes_truenodeids")};
    const Shape is_leaf[] = {list("nodes_falseleafs"), list("nodes_trueleafs")};
    const char* tracks = "nodes_missing_value_tracks_true";
    const Shape missing = node.has(tracks) ? list(tracks) : Shape::filled(branches_, 0);
    const int64_t leaves = node.get_ints("leaf_targetids").size();
    if (node.has("membership_values")) members_ = reals(setup, "membership_values");
    nodes_.resize(branches_ + leaves);
    for (int64_t i = 0, member = 0; i < branches_; ++i) {
      OL_CHECK(modes[i] >= 0 && modes[i] <= kMemberMode, "there is no mode ", modes[i]);
      OL_CHECK(features[i] >= 0 && features[i] < INT32_MAX, "there is no feature ", features[i]);
      features_ = std::max(features_, features[i] + 1);
      TreeNode& branch = nodes_[i];
      branch.value = splits.data<double>()[i];
      branch.feature = features[i];
      branch.when_true = kModes[modes[i]] | (missing[i] ? kMissing : 0);
      for (int side : {0, 1}) {
        OL_CHECK(next[side][i] >= 0 && next[side][i] < (is_leaf[side][i] ? leaves : branches_),
                 "node ", i, " leads to ", next[side][i], ", which does not exist");
        branch.next[side] = next[side][i] + (is_leaf[side][i] ? branches_ : 0);
      }
      branch.members = modes[i] == kMemberMode ? member : -1;
      if (modes[i] != kMemberMode) continue;
      do {
        OL_CHECK(member < members_.size(), "membership_values has no set, ended by NaN, for node ",
                 i);
      } while (!__builtin_isnan(members_.data<double>()[member++]));
    }
  }

  void read_leaves(const Setup& setup) {
    const Tensor weights = reals(setup, "leaf_weights");
    const Shape& targets = setup.node().get_ints("leaf_targetids");
    OL_CHECK(weights.size() == targets.size(), "leaf_weights must have ", targets.size(),
             " entries");
    for (int64_t i = 0; i < targets.size(); ++i) {
      OL_CHECK(targets[i] >= 0 && targets[i] < targets_, "there is no target ", targets[i]);
      const int32_t self = branches_ + i, target = targets[i];
      nodes_[self] = {weights.data<double>()[i], {self, self}, 0, target, -1, 0};
    }
  }

  // Takes away the branches that nothing leads to, until none is left.
  void require_no_cycle() const {
    for (int64_t root : roots_) OL_CHECK(root >= 0 && root < branches_, "there is no root ", root);
    Shape parents = Shape::filled(nodes_.size(), 0), free;
    for (int64_t i = 0; i < branches_; ++i)
      ++parents[nodes_[i].next[0]], ++parents[nodes_[i].next[1]];
    for (int64_t i = 0; i < branches_; ++i) {
      if (parents[i] == 0) free.push_back(i);
    }
    for (int64_t i = 0; i < free.size(); ++i) {
      for (int32_t child : nodes_[free[i]].next) {
        if (child < branches_ && --parents[child] == 0) free.push_back(child);
      }
    }
    OL_CHECK(free.size() == branches_, "the nodes form a cycle");
  }

  int32_t step(const TreeNode& node, const double* features) const {
    const double x = features[node.feature];
    const int outcome = x != x ? 3 : (x >= node.value) + (x > node.value);
    bool is_true = node.when_true >> outcome & 1;
    if (node.members >= 0) {
      for (const double* m = members_.raw<double>() + node.members; *m == *m; ++m)
        is_true |= *m == x;
    }
    return node.next[is_true];
  }

  // A score is NaN until its first leaf, where the aggregate is Min or Max.
  void score_rows(const double* features, int64_t width, int64_t rows, double* scores) const {
    const bool sums = aggregate_ <= Aggregate::Sum;
    std::fill_n(scores, rows * targets_, sums ? 0 : __builtin_nan(""));
    for (int64_t root : roots_) {
      for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
        const int count = std::min<int64_t>(kRowsAtOnce, rows - first);
        int32_t at[kRowsAtOnce];
        std::fill_n(at, kRowsAtOnce, root);
        for (int32_t lowest = root; lowest < branches_;) {
          lowest = INT32_MAX;
          for (int i = 0; i < count; ++i) {
            at[i] = step(nodes_[at[i]], features + (first + i) * width);
            lowest = std::min(lowest, at[i]);
          }
        }
        for (int i = 0; i < count; ++i) {
          const TreeNode& leaf = nodes_[at[i]];
          double& score = scores[(first + i) * targets_ + leaf.target];
          score = sums                           ? score + leaf.value
                  : aggregate_ == Aggregate::Min ? __builtin_fmin(score, leaf.value)
                                                 : __builtin_fmax(score, leaf.value);
        }
      }
    }
    for (double* score = scores; score < scores + rows * targets_; ++score) {
      if (aggregate_ == Aggregate::Average && !roots_.empty()) *score /= roots_.size();
      if (!sums && *score != *score) *score = 0;
    }
    for (int64_t i = 0; i < rows; ++i)
      transform_scores(transform_, scores + i * targets_, targets_);
  }

  Shape roots_;
  Aggregate aggregate_;
  Transform transform_;
  int64_t targets_, branches_, features_ = 0;
  std::vector<TreeNode> nodes_;  // The branches, and then the leaves.
  Tensor members_;               // Sets, each ended by NaN.
};

// An element is one row's way down one tree.
OL_REGISTER(KernelDef("TreeEnsemble", 5)
                .domain("ai.onnx.ml")
                .types(DType::Float | DType::Double | DType::Float16)
                .parallel(4096)
                .create<TreeEnsemble>());

}  // namespace
}  // namespace onnx_light
