// Tensors whose bytes lie in a file.
#pragma once

#include "core/tensor.h"

namespace onnx_light {

// Read-only and mapped, or else copied if the offset misaligns it. Each tensor has a mapping of its
// own, so one that a kernel has packed and dropped leaves the process's memory at once.
Tensor map_tensor(const std::string& path, int64_t offset, DType type, const Shape& shape);
Tensor read_tensor(const std::string& path, int64_t offset, DType type, const Shape& shape);

}  // namespace onnx_light
