// All that a pass's file needs. Plain kernels do not include it.
#pragma once

#include "graph/editor.h"
#include "graph/pattern.h"

namespace onnx_light {

// The passes of a stage run in the order of their names, again and again until none edits the
// graph. So a pass must leave its own result alone, and must not count on any other pass.
struct Pass {
  const char* name;  // Users switch it with `pass.NAME`.
  Stage stage;
  void (*run)(GraphEditor& graph);
};

bool register_pass(const Pass& pass);
const std::vector<Pass>& registered_passes();  // By stage, and then by name.

// OL_REGISTER_PASS("softmax", Stage::Recognize, fuse_softmax);
#define OL_REGISTER_PASS(...)                                                   \
  [[maybe_unused]] static const bool OL_UNIQUE_NAME(registered_, __COUNTER__) = \
      ::onnx_light::register_pass({__VA_ARGS__})

}  // namespace onnx_light
