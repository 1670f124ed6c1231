// Running the passes over a model.
#pragma once

#include "graph/implementation.h"
#include "graph/model.h"

namespace onnx_light {

struct PipelineOptions {
  Isa isa;
  const std::vector<std::string>& disabled_passes;
  const Implementations& implementations;
  // The outputs of a node whose inputs are all constants.
  FunctionRef<std::vector<Value>(const GraphNode&)> evaluate;
  int64_t largest_folded_bytes = INT64_MAX;
};

// Also infers types and offers nodes to the implementations. Returns whether any pass edited.
bool run_passes(Model& model, const PipelineOptions& options);

}  // namespace onnx_light
