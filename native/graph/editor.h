// What a pass sees: one graph at a time, with each value's producer and readers.
#pragma once

#include "core/context.h"
#include "core/error.h"
#include "core/registry.h"

namespace onnx_light {

class Rewriter;

// In the order in which they run.
enum class Stage {
  Simplify,   // Folding and cleaning up. These passes run again between all others.
  Quantize,   // While DequantizeLinear of a constant is still a node, and is not merged.
  Recognize,  // Operators that a model spells out: Softmax, Gelu, normalisations, attention.
  Fuse,       // Neighbours into a kernel's prologue or epilogue.
  Layout,
};

Node make_node(std::string_view op_type, int opset, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs = {});
Node make_internal_node(std::string_view op_type, std::vector<ValueId> inputs,
                        std::vector<ValueId> outputs = {});
bool is_one_of(const Node& node, std::initializer_list<std::string_view> op_types,
               std::string_view domain = "");
// The input of a binary node that is not `known`.
inline ValueId other_input(const Node& node, ValueId known) {
  return node.input(node.input(0) == known);
}

// Pointers to nodes stay valid throughout a pass, and a removed node has an empty op_type. Change
// a node's operator and attributes directly, but its inputs and outputs only through the editor.
// Nodes may be added in any order: they are sorted when the pass ends. Nodes that a plug-in has
// claimed, or whose weights are already packed, are never handed out. Any id may be kOmitted.
class GraphEditor {
 public:
  GraphEditor(Rewriter& rewriter, int graph) : rewriter_(rewriter), graph_(graph) {}

  Isa isa() const;
  Stage stage() const;

  // In running order, as they are now.
  std::vector<Node*> nodes() const;
  std::vector<Node*> nodes(std::string_view op_type, std::string_view domain = "") const;

  // These are certain. A size that is not known is a negative symbol; equal symbols are equal
  // sizes.
  const StaticType& type(ValueId id) const;
  DType element_type(ValueId id) const { return type(id).element_type; }
  int64_t rank(ValueId id) const;               // -1 if it is not known.
  int64_t dim(ValueId id, int64_t axis) const;  // -1 if the rank is not known, or too low.
  bool same_shape(ValueId a, ValueId b) const;

  Tensor constant(ValueId id) const;  // Not defined() unless it is a constant tensor.
  // A list that is this input, or else that attribute. Empty if it is absent, or is no constant.
  Shape argument(const Node& node, std::string_view attribute, int input) const;
  // Empty unless `node`, which may be null, is a valid Transpose.
  Shape permutation(const Node* node) const;

  int use_count(ValueId id) const;  // Graph outputs and subgraphs count too.
  bool is_graph_output(ValueId id) const;
  Node* producer(ValueId id) const;       // Null unless a node of this graph makes it.
  Node* sole_consumer(ValueId id) const;  // Null unless its only use is by a node of this graph.
  // One entry for each use by a node of this graph: all uses, if there are use_count(id).
  std::vector<Node*> consumers(ValueId id) const;

  ValueId add_constant(Tensor tensor);
  ValueId add_value(const StaticType& type = {});
  // Extends the inputs if need be. A weight that loses its last use is freed at once.
  void set_input(Node& node, int index, ValueId id);
  void replace_uses(ValueId old_id, ValueId new_id);
  // Its outputs must be unused, or be made by a node that is added before the pass ends.
  void remove(Node& node);

  // A helper of `origin`, such as a change of layout. It gets that node's label and source names.
  Node& add(Node node, const Node& origin);
  // `fused` takes over its outputs from the nodes of `old`; by default, those of the last. A node
  // of `old` that something else still reads stays. Null entries are skipped.
  Node& replace(const std::vector<Node*>& old, Node fused);
  // `node` takes over the outputs and source names of `next`, its only reader, which is removed.
  void absorb(Node& node, Node& next);
  // For a node that means more than its operator's specification says, so that only our own kernel
  // computes it. What is made from it inherits that.
  void keep_from_plugins(Node& node);

  // For the passes of native/graph/, which need more.
  Rewriter& rewriter() const { return rewriter_; }
  int index() const { return graph_; }

 private:
  Rewriter& rewriter_;
  int graph_;
};

}  // namespace onnx_light
