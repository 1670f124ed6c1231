// Working out what is certain of a node's outputs. Passes rely on it, so a rule says only what
// holds in every run in which the node succeeds. An operator needs no rule: it only lets passes do
// more.
#pragma once

#include <optional>

#include "core/context.h"
#include "core/error.h"
#include "core/registry.h"
#include "graph/symbols.h"

namespace onnx_light {

struct Model;

// Sizes are numbers or symbols. A rule gives -1 for one that it cannot tell; it may also raise.
class Inference {
 public:
  Inference(Model& model, const Node& node) : node(node), model_(model) {}

  const Node& node;

  bool has_input(int index) const { return node.input(index) != kOmitted; }
  DType type(int index) const;
  bool has_shape(int index) const;
  const Shape& shape(int index) const;  // Raises if there is none.
  const Tensor* constant(int index) const;
  // Of a short INT64 list or scalar: numbers, symbols and kOpaque.
  std::optional<Shape> entries(int index) const;
  // A list that is an attribute or a constant input; empty if it is absent, and none if it varies.
  std::optional<Shape> argument(std::string_view attribute, int index) const;
  Shape broadcast(const Shape& a, const Shape& b) const;

  void set_type(int index, DType type);
  void set_shape(int index, const Shape& shape);
  void set_entries(const Shape& entries);  // Of output 0.
  void set_like(int index, int input);     // Its type and shape.

 private:
  const StaticType& input(int index) const;

  Model& model_;
};

using Rule = void (*)(Inference& node);
void like_first_input(Inference& node);  // Output 0 has the type and shape of input 0.

// `operators` are separated by spaces.
bool register_rule(std::string_view domain, std::string_view operators, Rule rule);

// OL_INFER("com.microsoft", "Gelu FastGelu", like_first_input);
#define OL_INFER(...)                                                           \
  [[maybe_unused]] static const bool OL_UNIQUE_NAME(registered_, __COUNTER__) = \
      ::onnx_light::register_rule(__VA_ARGS__)

void infer(Model& model, const Node& node);
// Adds what `learnt` says to `known`. Sizes that neither knows get symbols of their own.
void refine(Symbols& symbols, StaticType& known, const StaticType& learnt);
StaticType without_symbols(const Model& model, ValueId id);

}  // namespace onnx_light
