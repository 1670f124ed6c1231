// Finding a tree of nodes by its formula.
#pragma once

#include "graph/editor.h"

namespace onnx_light {

class Match {
 public:
  explicit operator bool() const { return !nodes.empty(); }
  // kOmitted and null for a name in a part that was optional, or an alternative not taken.
  ValueId operator[](std::string_view name) const;
  Node* node(std::string_view name) const;

  std::vector<Node*> nodes;  // The root is last, as GraphEditor::replace wants it.

 private:
  friend class PatternSearch;
  struct Binding {
    std::string_view name;
    ValueId value;
    Node* node;
  };
  std::vector<Binding> bindings_;
};

// static const Pattern softmax("Div(e:Exp(Sub(x, ReduceMax(x, ...))), ReduceSum(e, ...))");
//
//   x  #w  _          any value, a constant, anything or nothing. A name always means one value.
//   0.5               a constant with one such element, which adds no axes by broadcasting.
//   Op(a, b)          output 0 of a node with just these inputs; `Op(a, ...)` allows more.
//   name:Op(a)        names the node and its output.
//   Add(a, b, c)      Add and Mul match in any order and any association.
//   Op?(a, b)         that node, or else `a` alone.
//   [Op(a) | Op2(a)]  the first alternative that fits.
//   &Op(a)            other nodes may read its outputs too; without `&`, only the root's.
//   onnx_light.Op(a)  an operator of another domain.
//
// Attributes and types are for the pass to check, in `accept`: if that refuses, matching goes on.
class Pattern {
 public:
  explicit Pattern(const char* formula);
  Pattern(const Pattern&) = delete;
  ~Pattern();

  Match match(const GraphEditor& graph, Node& root) const;
  Match match(const GraphEditor& graph, Node& root, FunctionRef<bool(const Match&)> accept) const;

  struct Term;

 private:
  const Term* root_;
};

}  // namespace onnx_light
