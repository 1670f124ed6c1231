// Checks what a caller feeds against what the graph declares.
#pragma once

#include "bindings/values.h"
#include "core/context.h"

namespace onnx_light {

struct InputDeclaration {
  py::str name;
  // From the outside in: 'o' optional, 's' sequence, 'm' map, '?' undeclared; "" for a tensor.
  std::string containers;
  DType key_type;  // Of a map.
  StaticType type;
};

// The values in the order of `declarations`. They borrow from `owners`.
std::vector<Value> read_feeds(const std::vector<InputDeclaration>& declarations,
                              const py::dict& feeds, std::vector<py::object>& owners);

}  // namespace onnx_light
