// Kernels from a user's shared library.
#pragma once

#include <string>

#include "graph/implementation.h"

namespace onnx_light {

// Runs the library's code, and keeps it loaded for the life of the process. Raises if it is no
// plug-in of this version, or declares something that cannot be.
std::vector<std::shared_ptr<Implementation>> load_plugin(const std::string& path);

}  // namespace onnx_light
