// What a node becomes when its images have their channels last.
#pragma once

#include <optional>

#include "graph/editor.h"

namespace onnx_light {

struct ChannelsLastForm {
  Node node;                 // Still with the old images, and the old outputs.
  std::vector<int> images;   // The inputs that must be moved.
  bool makes_images = true;  // If not, its outputs are as they were.
};

// For a convolution that gains from the layout.
std::optional<ChannelsLastForm> convolution_form(const GraphEditor& graph, const Node& node);
// For a node that works as well in either. `rank` is that of its images.
std::optional<ChannelsLastForm> following_form(GraphEditor& graph, const Node& node, int64_t rank);

}  // namespace onnx_light
