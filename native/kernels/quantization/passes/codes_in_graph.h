// How passes read QuantizeLinear and DequantizeLinear nodes.
#pragma once

#include <optional>

#include "graph/pass.h"
#include "kernels/quantization/codes.h"

namespace onnx_light {

inline constexpr const char* kContrib = "com.microsoft";

bool is_quantize(const Node* node);
bool is_dequantize(const Node* node);
Node make_contrib_node(std::string_view op_type, std::vector<ValueId> inputs);

// The 8-bit side of such a node, if its FLOAT scales and its zero points are constants.
struct Codes {
  // Of the DequantizeLinear that makes `real`.
  static std::optional<Codes> behind(const GraphEditor& graph, ValueId real);
  static std::optional<Codes> of(const GraphEditor& graph, Node* node);

  bool is_per_tensor() const { return scales.size() == 1; }
  // Per tensor, or for each position on this axis.
  bool varies_only_along(const GraphEditor& graph, int64_t axis) const;
  float scale(int64_t index = 0) const { return scales.raw<float>()[index % scales.size()]; }
  bool has_steps_of(const Codes& other) const;
  // Appends the scale and the zero point, as QLinear operators take them.
  void append_steps(GraphEditor& graph, std::vector<ValueId>& inputs) const;
  void append_all(GraphEditor& graph, std::vector<ValueId>& inputs) const;

  Node* node;
  ValueId value;
  Tensor scales, zeros;  // Scalars, or lists of one length.
};

}  // namespace onnx_light
