#include "kernels/ml/forest_attributes.h"

#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

constexpr const char* kTracksTrue = "nodes_missing_value_tracks_true";

const Shape& list_of(const Node& node, std::string_view name, int64_t count) {
  const Shape& values = node.get_ints(name);
  OL_CHECK(values.size() == count, name, " must have ", count, " entries, not ", values.size());
  return values;
}

Shape missing_flags(const Node& node, int64_t count) {
  return node.get_ints(kTracksTrue).empty() ? Shape::filled(count, 0)
                                            : list_of(node, kTracksTrue, count);
}

std::vector<double> reals_of(const Setup& setup, const std::string& name, int64_t count) {
  std::vector<double> values = read_reals(setup, name);
  OL_CHECK(std::ssize(values) == count, name, " must have ", count, " entries, not ",
           values.size());
  return values;
}

SplitMode mode_named(std::string_view name) {
  constexpr std::string_view kNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (int i = 0; i < std::ssize(kNames); ++i) {
    if (name == kNames[i]) return static_cast<SplitMode>(i);
  }
  fail("there is no mode '", name, "'");
}

// Finds a node's position in the list by its tree and its number there.
class NodeFinder {
 public:
  NodeFinder(const Shape& trees, const Shape& numbers)
      : trees_(trees), numbers_(numbers), table_(trees.size()) {
    for (int64_t i = 0; i < trees.size(); ++i) {
      int64_t& index =
          table_.insert(key(trees[i], numbers[i]), Confirm{this, trees[i], numbers[i]});
      OL_CHECK(index == HashTable::kMissing, "tree ", trees[i], " has two nodes ", numbers[i]);
      index = i;
    }
  }

  int64_t operator()(int64_t tree, int64_t number) const {
    const int64_t index = table_.find(key(tree, number), Confirm{this, tree, number});
    OL_CHECK(index != HashTable::kMissing, "tree ", tree, " names node ", number,
             ", which does not exist");
    return index;
  }

 private:
  struct Confirm {
    const NodeFinder* finder;
    int64_t tree, number;
    bool operator()(int64_t i) const {
      return finder->trees_[i] == tree && finder->numbers_[i] == number;
    }
  };
  static uint64_t key(uint64_t tree, uint64_t number) { return (tree << 44) + number; }

  const Shape &trees_, &numbers_;
  HashTable table_;
};

}  // namespace

std::vector<double> read_reals(const Setup& setup, const std::string& name) {
  const std::string spelt = setup.node().has(name + "_as_tensor") ? name + "_as_tensor" : name;
  if (!setup.node().has(spelt)) return {};
  const Tensor values = setup.cast(attribute_values(setup.node(), spelt), DType::Double);
  return {values.data<double>(), values.data<double>() + values.size()};
}

ForestOutline read_linked_forest(const Setup& setup) {
  const Node& node = setup.node();
  ForestOutline outline;
  const int64_t aggregate = node.get_int("aggregate_function", 1);
  OL_CHECK(aggregate >= 0 && aggregate <= 3, "there is no aggregate_function ", aggregate);
  outline.aggregate = static_cast<Aggregate>(aggregate);
  outline.targets = node.get_int("n_targets", 1);
  outline.members = read_reals(setup, "membership_values");

  const Shape modes = attribute_values(node, "nodes_modes").to_ints();
  const int64_t count = modes.size();
  const std::vector<double> splits = reals_of(setup, "nodes_splits", count);
  const Shape missing = missing_flags(node, count);
  const Shape& features = list_of(node, "nodes_featureids", count);
  const Shape* next[] = {&list_of(node, "nodes_falsenodeids", count),
                         &list_of(node, "nodes_truenodeids", count)};
  const Shape* is_leaf[] = {&list_of(node, "nodes_falseleafs", count),
                            &list_of(node, "nodes_trueleafs", count)};
  for (int64_t i = 0, member = 0; i < count; ++i) {
    OL_CHECK(modes[i] >= 0 && modes[i] <= static_cast<int>(SplitMode::Member), "there is no mode ",
             modes[i]);
    const auto link = [&](int side) {
      const int64_t number = (*next[side])[i];
      OL_CHECK(number >= 0, "node ", i, " leads to ", number, ", which does not exist");
      return (*is_leaf[side])[i] ? ~number : number;
    };
    const auto mode = static_cast<SplitMode>(modes[i]);
    outline.branches.push_back(
        {mode, missing[i] != 0, features[i], splits[i], link(0), link(1), member});
    for (bool open = mode == SplitMode::Member; open; ++member) {
      OL_CHECK(member < std::ssize(outline.members),
               "membership_values has no set, ended by NaN, for node ", i);
      open = !__builtin_isnan(outline.members[member]);
    }
  }
  for (int64_t root : node.get_ints("tree_roots")) {
    OL_CHECK(root >= 0 && root < count, "there is no root ", root);
    outline.roots.push_back(root);
  }
  const Shape& targets = node.get_ints("leaf_targetids");
  outline.leaves = targets.size();
  const std::vector<double> weights = reals_of(setup, "leaf_weights", outline.leaves);
  for (int64_t i = 0; i < outline.leaves; ++i) outline.votes.push_back({i, targets[i], weights[i]});
  return outline;
}

ForestOutline read_numbered_forest(const Setup& setup, const std::string& vote_prefix) {
  const Node& node = setup.node();
  const std::vector<std::string>& modes = node.get_strings("nodes_modes");
  const int64_t count = modes.size();
  const Shape& trees = list_of(node, "nodes_treeids", count);
  const NodeFinder find(trees, list_of(node, "nodes_nodeids", count));
  const Shape& features = list_of(node, "nodes_featureids", count);
  const Shape& when_false = list_of(node, "nodes_falsenodeids", count);
  const Shape& when_true = list_of(node, "nodes_truenodeids", count);
  const std::vector<double> splits = reals_of(setup, "nodes_values", count);
  const Shape missing = missing_flags(node, count);

  ForestOutline outline;
  std::vector<ForestOutline::Link> links;
  int64_t branches = 0;
  for (const std::string& mode : modes) {
    links.push_back(mode == "LEAF" ? ~outline.leaves++ : branches++);
  }
  HashTable rooted(count);
  for (int64_t i = 0; i < count; ++i) {
    // A tree's first node is its root.
    if (int64_t& root = rooted.insert(trees[i], HashTable::kExact); root == HashTable::kMissing) {
      outline.roots.push_back(links[root = i]);
    }
    if (links[i] < 0) continue;
    outline.branches.push_back({mode_named(modes[i]), missing[i] != 0, features[i], splits[i],
                                links[find(trees[i], when_false[i])],
                                links[find(trees[i], when_true[i])]});
  }

  const Shape& targets = node.get_ints(vote_prefix + "ids");
  const Shape& vote_trees = list_of(node, vote_prefix + "treeids", targets.size());
  const Shape& vote_nodes = list_of(node, vote_prefix + "nodeids", targets.size());
  const std::vector<double> weights = reals_of(setup, vote_prefix + "weights", targets.size());
  for (int64_t i = 0; i < targets.size(); ++i) {
    // Old converters gave weights to branches too, which no walk ends at.
    const int64_t link = links[find(vote_trees[i], vote_nodes[i])];
    if (link < 0) outline.votes.push_back({~link, targets[i], weights[i]});
  }
  return outline;
}

}  // namespace onnx_light
