// How a plan is to be made.
#pragma once

#include "graph/implementation.h"

namespace onnx_light {

struct TuningValue {
  std::string domain, op_type, implementation;
  DType type;
  std::string parameter;
  int64_t value;

  KernelId kernel() const { return {domain, op_type, implementation}; }
};

// Switched like a pass: making plans for the shapes that are fed.
inline constexpr const char* kShapeBinding = "shape_binding";

struct PlanOptions {
  int threads = 1;
  Isa isa = Isa::Baseline;
  std::vector<TuningValue> tuning;
  std::vector<std::string> disabled_passes;
  Implementations implementations;
};

}  // namespace onnx_light
