// Decision trees, laid out so that many walks go down side by side without a branch.
#pragma once

#include <vector>

#include "core/kernel.h"

namespace onnx_light {

// Numbered as TreeEnsemble's attributes are.
enum class SplitMode { AtMost, Less, AtLeast, Greater, Equal, NotEqual, Member };
enum class Aggregate { Average, Sum, Min, Max };

// What an operator's attributes say, whichever way they spell it. Subtrees may be shared.
struct ForestOutline {
  // Branch i is `i`, and leaf i is `~i`.
  using Link = int64_t;
  struct Branch {
    SplitMode mode;
    bool true_if_missing;
    int64_t feature;
    double split;
    Link when_false, when_true;
    int64_t first_member = 0;  // In `members`, where NaN ends its set.
  };
  struct Vote {
    int64_t leaf, target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<double> members;
  int64_t leaves = 0, targets = 1;
  std::vector<Vote> votes;
  Aggregate aggregate = Aggregate::Sum;
};

// T is float or double: features are compared, and votes are summed, as T.
template <class T>
class Forest {
 public:
  using Finish = FunctionRef<void(int64_t first_row, int64_t rows, T* scores)>;

  // Raises if a link leads nowhere, or round in a circle.
  explicit Forest(const ForestOutline& outline);

  // Hands the aggregated scores of each block of rows to `finish`, which may overwrite them.
  void score(const Context& ctx, const Tensor& x, Finish finish) const;

 private:
  // A walk goes on to node `low`, or to the one after it if the feature is above the threshold.
  // At a leaf nothing is above, and `low` is the node itself.
  struct Node {
    T threshold;
    uint32_t column, low;
  };
  // What the plain comparison cannot do: missing values, equality and sets.
  struct Rule {
    enum class Test : uint8_t { Above, Equal, Member } test;
    bool high_if_missing, always_high;
    uint32_t first_member;
  };
  struct Tree {
    uint32_t root, depth;
  };
  struct Vote {
    T weight;
    uint32_t target;
  };

  void lay_out_nodes(const ForestOutline& outline);
  void lay_out_votes(const ForestOutline& outline);
  bool gather_columns(const T* x, int64_t width, int64_t rows, T* columns) const;
  template <bool ByRule, int RowStep>
  void walk(uint32_t* at, uint32_t depth, const T* columns) const;
  template <bool ByRule>
  void score_block(const T* columns, int64_t rows, T* scores) const;
  void count_votes(const uint32_t* at, int count, T* scores, int64_t stride) const;

  std::vector<Tree> trees_;
  std::vector<Node> nodes_;
  std::vector<Rule> rules_;        // By node.
  std::vector<uint32_t> ballots_;  // By node: where a leaf's votes start.
  std::vector<Vote> votes_;        // `votes_each_` for every leaf, padded.
  std::vector<T> dense_votes_;     // Or else a weight for every target, where most have one.
  std::vector<T> members_;
  std::vector<int64_t> features_;  // Those that some branch asks about.
  int64_t targets_, stride_, votes_each_ = 0, least_width_ = 0;
  Aggregate aggregate_;
  bool always_by_rule_ = false;
};

}  // namespace onnx_light
