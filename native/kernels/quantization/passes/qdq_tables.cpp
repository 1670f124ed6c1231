// Codes that are any elementwise function of one other tensor of codes have only 256 cases. The
// nodes' own kernels work those out once, and the run looks them up.
#include <algorithm>
#include <cstring>

#include "graph/rewriter.h"
#include "kernels/quantization/code_arithmetic.h"
#include "kernels/quantization/passes/codes_in_graph.h"

namespace onnx_light {
namespace {

constexpr size_t kMostNodes = 24;

bool is_elementwise(const Node& node) {
  return is_quantize(&node) || is_dequantize(&node) ||
         is_one_of(node,
                   {"Abs",  "Add",     "Celu",        "Clip",      "Div",       "Elu",  "Erf",
                    "Exp",  "Gelu",    "HardSigmoid", "HardSwish", "LeakyRelu", "Log",  "Max",
                    "Min",  "Mish",    "Mul",         "Neg",       "Pow",       "Relu", "Selu",
                    "Sqrt", "Sigmoid", "Softplus",    "Sub",       "Swish",     "Tanh"}) ||
         is_one_of(
             node,
             {"QLinearAdd", "QLinearMul", "QLinearSigmoid", "QLinearLeakyRelu", "Gelu", "FastGelu"},
             kContrib);
}

class Formula {
 public:
  Formula(GraphEditor& graph, Node& root) : graph_(graph), root_(root) {}

  void tabulate() {
    if (!collect(root_) || source_ == kOmitted ||
        highest_rank_ > std::max<int64_t>(0, graph_.rank(source_))) {
      return;
    }
    // A model of one QLinear node measures that kernel.
    if (nodes_.size() == 1 && graph_.is_graph_output(root_.output(0))) return;
    const Tensor codes = all_codes(graph_.element_type(source_)), table = evaluate(codes);
    if (table.size() != codes.size()) return;
    if (table.dtype() != codes.dtype() || std::memcmp(table.raw(), codes.raw(), 256) != 0 ||
        graph_.is_graph_output(root_.output(0))) {
      graph_.replace(nodes_, make_internal_node("LookUp", {source_, graph_.add_constant(table)}));
      return;
    }
    graph_.replace_uses(root_.output(0), source_);
    graph_.remove(root_);
  }

 private:
  // Lists the nodes, each after those that it reads. False unless they have one source.
  bool collect(Node& node) {
    if (std::ranges::find(nodes_, &node) != nodes_.end()) return true;
    if (++visits_ > kMostNodes || node.outputs.size() != 1) return false;
    const bool looks_up = node.is("LookUp", kInternalDomain);
    if (!looks_up && !is_elementwise(node)) return false;
    for (size_t i = 0; i < (looks_up ? 1 : node.inputs.size()); ++i) {
      if (!collect(node.inputs[i])) return false;
    }
    nodes_.push_back(&node);
    return true;
  }

  bool collect(ValueId id) {
    if (id == kOmitted) return true;
    if (const Tensor constant = graph_.constant(id); constant.defined()) {
      highest_rank_ = std::max(highest_rank_, constant.rank());
      return constant.size() == 1;
    }
    Node* producer = graph_.producer(id);
    const bool is_source = kQuantizedBytes.contains(graph_.element_type(id)) &&
                           !(producer && producer->is("LookUp", kInternalDomain));
    if (!is_source) return producer && collect(*producer);
    return source_ == kOmitted ? (source_ = id, true) : source_ == id;
  }

  Tensor evaluate(const Tensor& codes) {
    std::vector<std::pair<ValueId, ValueId>> tables{{source_, graph_.add_constant(codes)}};
    for (Node* node : nodes_) {
      GraphNode copy = graph_node(*node);
      for (ValueId& id : copy.inputs) {
        const auto found = std::ranges::find(tables, id, &std::pair<ValueId, ValueId>::first);
        if (found != tables.end()) id = found->second;
      }
      try {
        const Tensor result = graph_.rewriter().options.evaluate(copy)[0].tensor();
        tables.emplace_back(node->output(0), graph_.add_constant(result));
      } catch (const Error&) {
        return {};  // The run reports it.
      }
    }
    return graph_.constant(tables.back().second);
  }

  GraphEditor& graph_;
  Node& root_;
  std::vector<Node*> nodes_;
  ValueId source_ = kOmitted;
  size_t visits_ = 0;
  int64_t highest_rank_ = 0;  // Of the constants, which must add no axes.
};

void tabulate_functions(GraphEditor& graph) {
  for (Node* node : graph.nodes()) {
    if (is_elementwise(*node) && kQuantizedBytes.contains(graph.element_type(node->output(0))) &&
        (is_quantize(node) || node->domain == kContrib)) {
      Formula(graph, *node).tabulate();
    }
  }
}

OL_REGISTER_PASS("qdq_tables", Stage::Quantize, tabulate_functions);

}  // namespace
}  // namespace onnx_light
