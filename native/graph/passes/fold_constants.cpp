// Computes at set-up what depends only on constants and on sizes that are known. Types are inferred
// in the same sweep, so a chain of Shape, Gather, Concat and Reshape through any depth takes one.
#include <algorithm>

#include "graph/inference.h"
#include "graph/pass.h"
#include "graph/rewriter.h"

namespace onnx_light {
namespace {

bool fold_known_entries(GraphEditor& graph, GraphNode& node) {
  const ValueId id = node.output(0);
  // An output's node stays, so that a model of one Shape node measures that kernel.
  if (node.outputs.size() != 1 || id == kOmitted || graph.is_graph_output(id)) return false;
  const ValueInfo& info = graph.rewriter().model.values[id];
  if (!info.has_entries || !std::ranges::all_of(info.entries, is_number)) return false;
  graph.rewriter().make_constant(id, Tensor::from_ints(info.entries).reshaped(info.type.shape));
  return true;
}

bool is_foldable(const GraphEditor& graph, const GraphNode& node) {
  const Model& model = graph.rewriter().model;
  for (ValueId id : node.inputs) {
    if (id != kOmitted && !model.values[id].is_constant) return false;
  }
  if (node.op_type == "DequantizeLinear" && graph.stage() <= Stage::Quantize) return false;
  const KernelDef* kernel = find_kernel({node.domain, node.op_type}, node.opset);
  return kernel && !kernel->is_random && !node.resists_folding && !has_subgraphs(node);
}

bool fold_by_running(GraphEditor& graph, GraphNode& node) {
  Rewriter& rewriter = graph.rewriter();
  node.resists_folding = true;
  std::vector<Value> results;
  try {
    results = rewriter.options.evaluate(node);
  } catch (const Error&) {
    return false;  // A branch may be invalid for as long as it is not taken. A run reports it.
  }
  for (const Value& result : results) {
    if (result.is_tensor() && result.tensor().bytes() > rewriter.options.largest_folded_bytes) {
      return false;
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] != kOmitted) rewriter.make_constant(node.outputs[i], std::move(results[i]));
  }
  return true;
}

void fold_constants(GraphEditor& graph) {
  Model& model = graph.rewriter().model;
  for (GraphNode& node : model.graphs[graph.index()].nodes) {
    infer(model, node);
    if (node.is_hidden()) continue;
    if (fold_known_entries(graph, node) ||
        (is_foldable(graph, node) && fold_by_running(graph, node))) {
      graph.remove(node);
    }
  }
}

OL_REGISTER_PASS("constant_folding", Stage::Simplify, fold_constants);

}  // namespace
}  // namespace onnx_light
