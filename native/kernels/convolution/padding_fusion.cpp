// Makes a Pad of zeros part of the Conv that reads it. Models from TensorFlow spell "same" that
// way.
#include <algorithm>

#include "graph/pass.h"

namespace onnx_light {
namespace {

constexpr int64_t kLargestPad = 1 << 20;

bool pads_with_zeros(const GraphEditor& graph, const Node& pad) {
  if (pad.get_string("mode", "constant") != "constant" || pad.input(3) != kOmitted) return false;
  if (pad.input(2) == kOmitted) return pad.get_float("value", 0) == 0;
  const Tensor value = graph.constant(pad.input(2));
  return value.size() == 1 && kFloats.contains(value.dtype()) && value.to_double() == 0;
}

// The Conv's own pads with the Pad's added; empty if that pads other axes too, or crops.
Shape joint_pads(const GraphEditor& graph, const Node& pad, const Node& conv) {
  const Shape outer = graph.argument(pad, "pads", 1);
  const int64_t rank = graph.rank(conv.input(1)), spatial = rank - 2;
  if (spatial < 1 || outer.size() != 2 * rank) return {};
  const std::string_view mode = conv.get_string("auto_pad", "NOTSET");
  if (mode != "NOTSET" && mode != "VALID") return {};
  Shape pads = mode == "NOTSET" ? conv.get_ints("pads") : Shape();
  if (pads.empty()) pads.resize(2 * spatial, 0);
  const auto is_plain = [](int64_t size) { return size >= 0 && size <= kLargestPad; };
  if (pads.size() != 2 * spatial || !std::ranges::all_of(pads, is_plain) ||
      !std::ranges::all_of(outer, is_plain)) {
    return {};
  }
  for (int64_t side : {0, 1}) {
    if (outer[side * rank] || outer[side * rank + 1]) return {};
    for (int64_t i = 0; i < spatial; ++i) pads[side * spatial + i] += outer[side * rank + 2 + i];
  }
  return pads;
}

void fuse_padding(GraphEditor& graph) {
  for (Node* conv : graph.nodes("Conv")) {
    Node* pad = graph.producer(conv->input(0));
    if (!pad || !pad->is("Pad") || !pads_with_zeros(graph, *pad)) continue;
    const Shape pads = joint_pads(graph, *pad, *conv);
    if (pads.empty()) continue;
    Node fused = *conv;
    fused.inputs[0] = pad->input(0);
    fused.set_ints("pads", pads);
    fused.set_string("auto_pad", "NOTSET");
    graph.replace({pad, conv}, std::move(fused));
  }
}

OL_REGISTER_PASS("conv_padding", Stage::Simplify, fuse_padding);

}  // namespace
}  // namespace onnx_light
