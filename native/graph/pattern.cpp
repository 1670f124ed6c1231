#include "graph/pattern.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace onnx_light {

struct Pattern::Term {
  enum class Kind { Value, Constant, Number, Operator, Choice } kind = Kind::Value;
  std::string_view name, domain, op_type;
  double number = 0;
  bool is_optional = false, is_shared = false, allows_more = false;
  std::vector<Term> parts;
};

namespace {

using Term = Pattern::Term;
using Kind = Term::Kind;

class Parser {
 public:
  explicit Parser(std::string_view formula) : rest_(formula) {}

  Term whole() {
    Term root = term();
    expect(!take(" ") && rest_.empty());
    return root;
  }

 private:
  void expect(bool holds) const { OL_CHECK(holds, "a pattern is malformed at '", rest_, "'"); }

  bool take(std::string_view token) {
    while (!rest_.empty() && std::isspace(rest_[0])) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view word() {
    take("");
    size_t size = 0;
    while (size < rest_.size() &&
           (std::isalnum(rest_[size]) || std::string_view("_.-").find(rest_[size]) != rest_.npos)) {
      ++size;
    }
    expect(size > 0);
    const std::string_view found = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return found;
  }

  Term term() {
    Term t;
    if (take("[")) {
      t.kind = Kind::Choice;
      do t.parts.push_back(term());
      while (take("|"));
      expect(take("]"));
      return t;
    }
    if (take("#")) t.kind = Kind::Constant;
    t.is_shared = take("&");
    const std::string_view text = word();
    if (take(":")) {
      t = term();
      t.name = text;
    } else if (std::isdigit(text[0]) || text[0] == '-') {
      t.kind = Kind::Number;
      expect(std::from_chars(text.begin(), text.end(), t.number).ptr == text.end());
    } else if (t.is_optional = take("?"); take("(")) {
      read_operator(text, t);
    } else {
      t.name = text;
    }
    return t;
  }

  void read_operator(std::string_view text, Term& t) {
    t.kind = Kind::Operator;
    const size_t dot = text.rfind('.');
    t.op_type = text.substr(dot + 1);
    if (dot != text.npos) t.domain = text.substr(0, dot);
    do {
      if ((t.allows_more = take("..."))) break;
      t.parts.push_back(term());
    } while (take(","));
    expect(take(")"));
  }

  std::string_view rest_;
};

}  // namespace

// Backtracking: each function calls `next` for every way in which its part fits, until one holds.
class PatternSearch {
 public:
  using Next = FunctionRef<bool()>;

  PatternSearch(const GraphEditor& graph, Node& root) : graph_(graph), root_(root) {}

  Match run(const Term& term, FunctionRef<bool(const Match&)> accept) {
    const auto finish = [&] {
      match_.nodes.clear();
      for (auto visit = visits_.rbegin(); visit != visits_.rend(); ++visit) {
        std::erase(match_.nodes, visit->node);
        match_.nodes.push_back(visit->node);
      }
      return match_ && is_closed() && accept(match_);
    };
    return value(term, root_.output(0), nullptr, finish) ? std::move(match_) : Match();
  }

 private:
  struct Visit {
    Node* node;
    bool is_shared;
  };
  struct Leaf {
    ValueId id;
    const Node* reader;
  };

  bool is_closed() const {
    for (const auto& [node, is_shared] : visits_) {
      if (is_shared || node == &root_) continue;
      for (ValueId id : node->outputs) {
        int inside = 0;
        for (const Node* other : match_.nodes) inside += std::ranges::count(other->inputs, id);
        if (graph_.use_count(id) > inside) return false;
      }
    }
    return true;
  }

  bool bind(const Term& term, ValueId id, Node* node, Next next) {
    if (term.name.empty()) return next();
    if (match_[term.name] != kOmitted && match_[term.name] != id) return false;
    match_.bindings_.push_back({term.name, id, node});
    if (next()) return true;
    match_.bindings_.pop_back();
    return false;
  }

  bool visit(Node& node, bool is_shared, Next next) {
    visits_.push_back({&node, is_shared});
    if (next()) return true;
    visits_.pop_back();
    return false;
  }

  bool is_number(double wanted, ValueId id, const Node* reader) const {
    const Tensor given = graph_.constant(id);
    if (given.size() != 1 || !kNumbers.contains(given.dtype()) || !reader) return false;
    const auto has_its_axes = [&](ValueId other) {
      return other != id && graph_.rank(other) >= given.rank();
    };
    if (given.rank() > 0 && std::ranges::none_of(reader->inputs, has_its_axes)) return false;
    if (kHalves.contains(given.dtype())) wanted = Tensor::scalar(given.dtype(), wanted).to_double();
    constexpr double kTwoFloatSteps = 2.4e-7;
    return std::abs(given.to_double() - wanted) <= kTwoFloatSteps * std::abs(wanted);
  }

  bool value(const Term& term, ValueId id, const Node* reader, Next next) {
    if (term.name == "_") return next();
    if (id == kOmitted) return false;
    switch (term.kind) {
      case Kind::Value:
        return bind(term, id, nullptr, next);
      case Kind::Constant:
        return graph_.constant(id).defined() && bind(term, id, nullptr, next);
      case Kind::Number:
        return is_number(term.number, id, reader) && bind(term, id, nullptr, next);
      case Kind::Choice:
        return bind(term, id, graph_.producer(id), [&] {
          return std::ranges::any_of(
              term.parts, [&](const Term& part) { return value(part, id, reader, next); });
        });
      default:
        return made_by(term, id, next) ||
               (term.is_optional && value(term.parts[0], id, reader, next));
    }
  }

  bool made_by(const Term& term, ValueId id, Next next) {
    Node* node = graph_.producer(id);
    if (!node || !node->is(term.op_type, term.domain) || node->outputs[0] != id) return false;
    for (size_t i = term.parts.size(); i < node->inputs.size() && !term.allows_more; ++i) {
      if (node->inputs[i] != kOmitted) return false;
    }
    const bool commutes = (node->is("Add") || node->is("Mul")) && term.parts.size() >= 2;
    const auto operands = [&] {
      if (!commutes) return in_order(term, *node, 0, next);
      return regroup(term, {{node->input(0), node}, {node->input(1), node}}, 0, next);
    };
    return bind(term, id, node, [&] { return visit(*node, term.is_shared, operands); });
  }

  bool in_order(const Term& term, const Node& node, size_t index, Next next) {
    if (index == term.parts.size()) return next();
    return value(term.parts[index], node.input(index), &node,
                 [&] { return in_order(term, node, index + 1, next); });
  }

  // Opens leaves that the same operator makes, until there is one for each part.
  bool regroup(const Term& term, const std::vector<Leaf>& leaves, size_t first, Next next) {
    if (leaves.size() == term.parts.size()) return in_any_order(term, leaves, 0, next);
    for (size_t i = first; i < leaves.size(); ++i) {
      Node* node = graph_.producer(leaves[i].id);
      if (!node || !node->is(term.op_type)) continue;
      std::vector<Leaf> opened = leaves;
      opened[i] = {node->input(0), node};
      opened.push_back({node->input(1), node});
      if (visit(*node, term.is_shared, [&] { return regroup(term, opened, i, next); })) return true;
    }
    return false;
  }

  bool in_any_order(const Term& term, std::vector<Leaf> leaves, size_t index, Next next) {
    if (index == leaves.size()) return next();
    for (size_t i = index; i < leaves.size(); ++i) {
      std::swap(leaves[index], leaves[i]);
      const auto rest = [&] { return in_any_order(term, leaves, index + 1, next); };
      if (value(term.parts[index], leaves[index].id, leaves[index].reader, rest)) return true;
    }
    return false;
  }

  const GraphEditor& graph_;
  Node& root_;
  std::vector<Visit> visits_;
  Match match_;
};

ValueId Match::operator[](std::string_view name) const {
  const auto found = std::ranges::find(bindings_, name, &Binding::name);
  return found == bindings_.end() ? kOmitted : found->value;
}

Node* Match::node(std::string_view name) const {
  for (const Binding& binding : bindings_) {
    if (binding.name == name && binding.node) return binding.node;
  }
  return nullptr;
}

Pattern::Pattern(const char* formula) : root_(new Term(Parser(formula).whole())) {}
Pattern::~Pattern() { delete root_; }

Match Pattern::match(const GraphEditor& graph, Node& root) const {
  return match(graph, root, [](const Match&) { return true; });
}

Match Pattern::match(const GraphEditor& graph, Node& root,
                     FunctionRef<bool(const Match&)> accept) const {
  return PatternSearch(graph, root).run(*root_, accept);
}

}  // namespace onnx_light
