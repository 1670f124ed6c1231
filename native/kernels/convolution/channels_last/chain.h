// Convolutions that each feed only the next. They run band by band, so that the images between
// them, which in mobile networks are the widest, never leave the L2 cache.
#pragma once

#include "kernels/convolution/channels_last/layer.h"

namespace onnx_light {

// An image of fewer floats stays in the cache anyway.
inline constexpr int64_t kSmallestBandedImage = 100'000;

// The node has the inputs of its first layer, but the addend of its last; then come the weights and
// bias of each further layer. A further layer's attributes are prefixed by its number and a dot.
inline int weights_input(int layer) { return layer ? 2 + 2 * layer : 1; }
std::vector<Node> layers_of(const Node& chain);

struct ChainLink {
  const ConvLayer* layer;
  PixelConvolution problem;  // Only the first has its input, and only the last its results.
};

void run_chain(const NodeScope& scope, const std::vector<ChainLink>& links);

}  // namespace onnx_light
