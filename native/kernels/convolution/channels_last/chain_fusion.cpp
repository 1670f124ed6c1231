// Joins channels-last convolutions into chains.
#include "graph/pass.h"
#include "kernels/convolution/channels_last/chain.h"
#include "kernels/convolution/conv.h"

namespace onnx_light {
namespace {

// Each band reads all the weights of a chain, so they must stay in the cache beside it.
constexpr int64_t kMostWeights = 32768;

// Winograd's method needs more rows at once than a band has.
bool can_be_linked(const GraphEditor& graph, const Node* node) {
  if (!node || !node->is("ChannelsLastConv", kInternalDomain)) return false;
  const Tensor w = graph.constant(node->input(1));
  return w.defined() && w.rank() == 4 && !has_square_form(*node, w.shape());
}

bool may_be_large(const GraphEditor& graph, ValueId image) {
  double size = std::max<int64_t>(1, graph.dim(image, 0));
  for (int axis : {1, 2, 3}) {
    if (graph.dim(image, axis) < 0) return true;
    size *= graph.dim(image, axis);
  }
  return size >= kSmallestBandedImage;
}

std::vector<Node*> chain_from(const GraphEditor& graph, Node& first) {
  std::vector<Node*> chain{&first};
  int64_t weights = graph.constant(first.input(1)).size();
  while (chain.back()->input(kConvAddend) == kOmitted) {
    const ValueId image = chain.back()->output(0);
    Node* next = graph.sole_consumer(image);
    if (!can_be_linked(graph, next) || next->input(0) != image) break;
    weights += graph.constant(next->input(1)).size();
    if (weights > kMostWeights || !may_be_large(graph, image)) break;
    chain.push_back(next);
  }
  return chain;
}

void fuse_chains(GraphEditor& graph) {
  for (Node* first : graph.nodes("ChannelsLastConv", kInternalDomain)) {
    if (!can_be_linked(graph, first)) continue;
    const std::vector<Node*> chain = chain_from(graph, *first);
    if (chain.size() < 2) continue;
    Node fused = make_internal_node(
        "ChannelsLastConvChain",
        {first->input(0), first->input(1), first->input(2), chain.back()->input(kConvAddend)});
    fused.attributes = first->attributes;
    fused.set_int("layers", chain.size());
    for (size_t i = 1; i < chain.size(); ++i) {
      fused.inputs.insert(fused.inputs.end(), {chain[i]->input(1), chain[i]->input(2)});
      for (const Attribute& attribute : chain[i]->attributes) {
        fused.attributes.emplace_back(attribute).name.insert(0, std::to_string(i) + '.');
      }
    }
    graph.replace(chain, std::move(fused));
  }
}

OL_REGISTER_PASS("conv_chains", Stage::Layout, fuse_chains);

}  // namespace

std::vector<Node> layers_of(const Node& chain) {
  const bool is_chain = chain.is("ChannelsLastConvChain", kInternalDomain);
  std::vector<Node> layers(is_chain ? chain.get_int("layers") : 1);
  layers[0].attributes = chain.attributes;
  for (size_t i = 1; i < layers.size(); ++i) {
    const std::string prefix = std::to_string(i) + '.';
    for (const Attribute& attribute : chain.attributes) {
      if (!attribute.name.starts_with(prefix)) continue;
      layers[i].attributes.emplace_back(attribute).name.erase(0, prefix.size());
    }
  }
  return layers;
}

}  // namespace onnx_light
