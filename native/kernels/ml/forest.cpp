#include "kernels/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "kernels/ml/scores.h"

namespace onnx_light {
namespace {

// A step waits for three loads in a row, so this many walks are needed to keep a core busy.
constexpr int kWalks = 8;
// Rows that visit one tree before the next, while it is in the cache.
constexpr int64_t kBlockRows = 8 * kWalks;
// Dense votes are added this many at a time, which the compiler vectorises at -O2.
constexpr int kVoteGroup = 4;

// The largest T that is at most `split`, or below it.
template <class T>
T threshold_under(double split, bool strictly) {
  const T nearest = static_cast<T>(split);
  const bool too_high = strictly ? nearest >= split : nearest > split;
  return too_high ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

// The most steps from each branch to a leaf. Takes away branches that nothing leads to, in turn.
std::vector<uint32_t> depths_of(const ForestOutline& outline) {
  const int64_t count = outline.branches.size();
  const auto require = [&](ForestOutline::Link link, const char* role) {
    OL_CHECK(link < count && ~link < outline.leaves, role, link < 0 ? ~link : link,
             ", which does not exist");
  };
  for (int64_t root : outline.roots) require(root, "a tree starts at node ");
  std::vector<int64_t> parents(count), order;
  for (const auto& branch : outline.branches) {
    for (int64_t link : {branch.when_false, branch.when_true}) {
      require(link, "a branch leads to ");
      if (link >= 0) ++parents[link];
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    if (parents[i] == 0) order.push_back(i);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    const auto& branch = outline.branches[order[i]];
    for (int64_t link : {branch.when_false, branch.when_true}) {
      if (link >= 0 && --parents[link] == 0) order.push_back(link);
    }
  }
  OL_CHECK(std::ssize(order) == count, "the nodes form a cycle");
  std::vector<uint32_t> depths(count);
  for (int64_t i = count; i--;) {
    const auto& branch = outline.branches[order[i]];
    const auto depth = [&](int64_t link) { return link < 0 ? 0 : depths[link]; };
    depths[order[i]] = 1 + std::max(depth(branch.when_false), depth(branch.when_true));
  }
  return depths;
}

}  // namespace

template <class T>
Forest<T>::Forest(const ForestOutline& outline)
    : members_(outline.members.begin(), outline.members.end()),
      targets_(outline.targets),
      aggregate_(outline.aggregate) {
  OL_CHECK(targets_ > 0 && targets_ < 1 << 24, "there cannot be ", targets_, " targets");
  // One more, for the votes that only pad a leaf's.
  stride_ = (targets_ + kVoteGroup) / kVoteGroup * kVoteGroup;
  const std::vector<uint32_t> depths = depths_of(outline);
  for (int64_t root : outline.roots) {
    const uint32_t node = 2 * outline.branches.size() + trees_.size();
    trees_.push_back({node, root < 0 ? 0 : depths[root]});
  }
  lay_out_votes(outline);
  lay_out_nodes(outline);
}

// Branch i owns nodes 2i and 2i + 1, which are copies of its two children. The roots come last.
template <class T>
void Forest<T>::lay_out_nodes(const ForestOutline& outline) {
  const int64_t count = 2 * outline.branches.size() + outline.roots.size();
  if (count > INT32_MAX) unsupported("a forest of ", count, " nodes");
  nodes_.resize(count), rules_.resize(count), ballots_.resize(count);
  std::unordered_map<int64_t, uint32_t> columns;
  const auto goes_high_when_true = [](SplitMode mode) {
    return mode != SplitMode::AtMost && mode != SplitMode::Less && mode != SplitMode::NotEqual;
  };
  const auto place = [&](uint32_t at, ForestOutline::Link link) {
    if (link < 0) {
      nodes_[at] = {std::numeric_limits<T>::infinity(), 0, at};
      ballots_[at] = ~link * votes_each_;
      return;
    }
    const auto& [mode, true_if_missing, feature, split, no, yes, member] = outline.branches[link];
    OL_CHECK(feature >= 0 && feature < INT32_MAX, "there is no feature ", feature);
    const auto [column, is_new] = columns.try_emplace(feature, features_.size() * kBlockRows);
    if (is_new) features_.push_back(feature);
    least_width_ = std::max(least_width_, feature + 1);

    using Test = typename Rule::Test;
    const bool strictly = mode == SplitMode::Less || mode == SplitMode::AtLeast;
    Test test = mode == SplitMode::Member  ? Test::Member
                : mode >= SplitMode::Equal ? Test::Equal
                                           : Test::Above;
    T threshold = threshold_under<T>(split, strictly);
    constexpr T kNever = std::numeric_limits<T>::quiet_NaN();
    if (test == Test::Equal && threshold != split) threshold = kNever;
    // Every number is at least minus infinity, and none compares with NaN.
    const bool always_high = (strictly && split == -INFINITY) ||
                             (test == Test::Above && split != split && !goes_high_when_true(mode));
    const bool missing_is_true = true_if_missing || mode == SplitMode::NotEqual;
    const bool high_if_missing = missing_is_true == goes_high_when_true(mode);
    nodes_[at] = {threshold, column->second, static_cast<uint32_t>(2 * link)};
    rules_[at] = {test, high_if_missing, always_high, static_cast<uint32_t>(member)};
    always_by_rule_ |= test != Test::Above || always_high;
  };
  for (size_t i = 0; i < outline.branches.size(); ++i) {
    const auto& branch = outline.branches[i];
    const bool high = goes_high_when_true(branch.mode);
    place(2 * i + high, branch.when_true);
    place(2 * i + !high, branch.when_false);
  }
  for (size_t i = 0; i < trees_.size(); ++i) place(trees_[i].root, outline.roots[i]);
  if (features_.size() > UINT32_MAX / kBlockRows) unsupported(features_.size(), " features");
}

template <class T>
void Forest<T>::lay_out_votes(const ForestOutline& outline) {
  const bool sums = aggregate_ <= Aggregate::Sum;
  const auto counts = [&](const ForestOutline::Vote& vote) { return !sums || vote.weight != 0; };
  std::vector<int64_t> filled(outline.leaves);
  for (const auto& vote : outline.votes) {
    OL_CHECK(vote.target >= 0 && vote.target < targets_, "there is no target ", vote.target);
    votes_each_ = std::max(votes_each_, filled[vote.leaf] += counts(vote));
  }
  const bool dense = sums && votes_each_ > 1 && votes_each_ * kVoteGroup >= stride_;
  if (dense) votes_each_ = (targets_ + kVoteGroup - 1) / kVoteGroup * kVoteGroup;
  const int64_t size = checked_mul(outline.leaves, votes_each_);
  if (size > INT32_MAX) unsupported("a forest of ", size, " leaf weights");
  if (dense) {
    dense_votes_.resize(size);
    for (const auto& vote : outline.votes) {
      dense_votes_[vote.leaf * votes_each_ + vote.target] += vote.weight;
    }
    return;
  }
  votes_.assign(size, {0, static_cast<uint32_t>(targets_)});
  for (const auto& vote : outline.votes) {
    if (!counts(vote)) continue;
    votes_[vote.leaf * votes_each_ + --filled[vote.leaf]] = {static_cast<T>(vote.weight),
                                                             static_cast<uint32_t>(vote.target)};
  }
}

// Column c of the block is feature c of each row. Returns whether any value is missing.
template <class T>
bool Forest<T>::gather_columns(const T* x, int64_t width, int64_t rows, T* columns) const {
  bool missing = false;
  for (int64_t feature : features_) {
    for (int64_t row = 0; row < rows; ++row) {
      const T value = columns[row] = x[row * width + feature];
      missing |= value != value;
    }
    columns += kBlockRows;
  }
  return missing;
}

// Takes each of kWalks nodes down to its leaf. Walk i is of row i * RowStep.
template <class T>
template <bool ByRule, int RowStep>
[[gnu::always_inline]] inline void Forest<T>::walk(uint32_t* start, uint32_t depth,
                                                   const T* columns) const {
  const Node* nodes = nodes_.data();
  const auto step = [&](uint32_t at, int walk) -> uint32_t {
    const Node& node = nodes[at];
    const T value = (columns + walk * RowStep)[node.column];
    if constexpr (!ByRule) return node.low + (value > node.threshold);
    const Rule& rule = rules_[at];
    bool high = rule.test == Rule::Test::Above ? value > node.threshold : value == node.threshold;
    if (rule.test == Rule::Test::Member) {
      high = false;
      for (const T* m = &members_[rule.first_member]; *m == *m; ++m) high |= *m == value;
    }
    const bool missing = value != value;
    return node.low + (((high | rule.always_high) & !missing) | (missing & rule.high_if_missing));
  };
  uint32_t at[kWalks];
#pragma GCC unroll 16
  for (int i = 0; i < kWalks; ++i) at[i] = start[i];
  if (depth % 2) {
#pragma GCC unroll 16
    for (int i = 0; i < kWalks; ++i) at[i] = step(at[i], i);
  }
  for (uint32_t moved = 1; depth > 1 && moved; depth -= 2) {
    moved = 0;
#pragma GCC unroll 16
    for (int i = 0; i < kWalks; ++i) at[i] = step(at[i], i);
#pragma GCC unroll 16
    for (int i = 0; i < kWalks; ++i) {
      const uint32_t next = step(at[i], i);
      moved |= next ^ at[i];
      at[i] = next;
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kWalks; ++i) start[i] = at[i];
}

template <class T>
[[gnu::always_inline]] inline void Forest<T>::count_votes(const uint32_t* at, int count, T* scores,
                                                          int64_t stride) const {
  if (!dense_votes_.empty()) {
    using Group [[gnu::vector_size(kVoteGroup * sizeof(T)), gnu::aligned(alignof(T))]] = T;
    for (int i = 0; i < count; ++i, scores += stride) {
      const Group* weights = reinterpret_cast<const Group*>(&dense_votes_[ballots_[at[i]]]);
      Group* sums = reinterpret_cast<Group*>(scores);
      for (int64_t g = 0; g < votes_each_ / kVoteGroup; ++g) sums[g] += weights[g];
    }
  } else if (votes_each_ == 1 && aggregate_ <= Aggregate::Sum) {
    for (int i = 0; i < count; ++i, scores += stride) {
      const Vote& vote = votes_[ballots_[at[i]]];
      scores[vote.target] += vote.weight;
    }
  } else {
    for (int i = 0; i < count; ++i, scores += stride) {
      for (int64_t v = 0; v < votes_each_; ++v) {
        const auto [weight, target] = votes_[ballots_[at[i]] + v];
        scores[target] = aggregate_ <= Aggregate::Sum   ? scores[target] + weight
                         : aggregate_ == Aggregate::Min ? std::fmin(scores[target], weight)
                                                        : std::fmax(scores[target], weight);
      }
    }
  }
}

// Whole groups of rows go down one tree together. Each other row goes down several trees at once.
template <class T>
template <bool ByRule>
void Forest<T>::score_block(const T* columns, int64_t rows, T* scores) const {
  const int64_t grouped = rows / kWalks * kWalks, trees = trees_.size();
  uint32_t at[kWalks];
  for (int64_t tree = 0; grouped && tree < trees; ++tree) {
    for (int64_t row = 0; row < grouped; row += kWalks) {
      std::fill_n(at, kWalks, trees_[tree].root);
      walk<ByRule, 1>(at, trees_[tree].depth, columns + row);
      count_votes(at, kWalks, scores + row * stride_, stride_);
    }
  }
  for (int64_t first = 0; grouped < rows && first < trees; first += kWalks) {
    for (int64_t row = grouped; row < rows; ++row) {
      uint32_t depth = 0;
      for (int i = 0; i < kWalks; ++i) {
        const Tree& tree = trees_[std::min(first + i, trees - 1)];
        at[i] = tree.root, depth = std::max(depth, tree.depth);
      }
      walk<ByRule, 0>(at, depth, columns + row);
      count_votes(at, std::min<int64_t>(kWalks, trees - first), scores + row * stride_, 0);
    }
  }
}

template <class T>
void Forest<T>::score(const Context& ctx, const Tensor& input, Finish finish) const {
  const FeatureRows shape(input);
  OL_CHECK(shape.width >= least_width_, "the input must be of shape [N, ", least_width_,
           "] or wider, not ", input.shape());
  const Tensor x = ctx.cast(input, dtype_of<T>);
  const bool sums = aggregate_ <= Aggregate::Sum;
  const int64_t groups = (shape.rows + kWalks - 1) / kWalks;
  const int64_t walks_each = std::min<int64_t>(shape.rows, kWalks) * trees_.size();
  ctx.parallel_for(groups, walks_each, [&](int64_t first_group, int64_t end_group) {
    const int64_t end = std::min(shape.rows, end_group * kWalks);
    // A forest of bare leaves asks about no feature, yet reads the first column.
    Scratch<T> columns(std::max<int64_t>(features_.size(), 1) * kBlockRows);
    if (features_.empty()) std::fill_n(columns.data(), kBlockRows, 0);
    Scratch<T> scores(std::min(shape.rows, kBlockRows) * stride_);
    for (int64_t first = first_group * kWalks; first < end; first += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, end - first);
      // For Min and Max a score is NaN until its first vote.
      std::fill_n(scores.data(), rows * stride_, sums ? 0 : std::numeric_limits<T>::quiet_NaN());
      const bool missing =
          gather_columns(x.data<T>() + first * shape.width, shape.width, rows, columns.data());
      if (missing || always_by_rule_) {
        score_block<true>(columns.data(), rows, scores.data());
      } else {
        score_block<false>(columns.data(), rows, scores.data());
      }
      T* packed = scores.data();
      const T divisor = aggregate_ == Aggregate::Average && !trees_.empty() ? trees_.size() : 1;
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t target = 0; target < targets_; ++target) {
          const T score = scores[row * stride_ + target];
          *packed++ = !sums && score != score ? 0 : divisor == 1 ? score : score / divisor;
        }
      }
      finish(first, rows, scores.data());
    }
  });
}

template class Forest<float>;
template class Forest<double>;

}  // namespace onnx_light
