// A node of a graph, with its attributes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace onnx_light {

// Names a value of the model; unique across its subgraphs.
using ValueId = int32_t;
inline constexpr ValueId kOmitted = -1;

struct Attribute {
  enum class Kind { Int, Float, String, Tensor, Graph, Ints, Floats, Strings };
  std::string name;
  Kind kind = Kind::Int;
  Shape ints;  // Also an Int, and the index of a Graph. A type is the Int of its element type.
  std::vector<float> floats;
  std::vector<std::string> strings;
  Tensor tensor;  // A sparse one arrives dense.
};

struct Node {
  std::string domain;  // "" for ai.onnx.
  std::string op_type;
  std::string label;  // How messages refer to it.
  int opset = 0;      // The version of `domain` that the model imports.
  std::vector<ValueId> inputs, outputs;
  std::vector<Attribute> attributes;

  // The schema's defaults are not filled in. Without a fallback, a missing attribute raises.
  bool has(std::string_view name) const;
  int64_t get_int(std::string_view name) const;
  int64_t get_int(std::string_view name, int64_t fallback) const;
  float get_float(std::string_view name) const;
  float get_float(std::string_view name, float fallback) const;
  std::string_view get_string(std::string_view name) const;
  std::string_view get_string(std::string_view name, std::string_view fallback) const;
  const Tensor& get_tensor(std::string_view name) const;
  // A missing list is empty.
  const Shape& get_ints(std::string_view name) const;
  const std::vector<float>& get_floats(std::string_view name) const;
  const std::vector<std::string>& get_strings(std::string_view name) const;
  // The position of a string attribute among `choices`; the first is the default.
  int get_choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  const Attribute* find(std::string_view name, Attribute::Kind kind) const;
  const Attribute& require(std::string_view name, Attribute::Kind kind) const;

  // kOmitted past the end.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kOmitted; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kOmitted; }
  bool is(std::string_view op, std::string_view of_domain = "") const;

  // For passes.
  void set_int(std::string_view name, int64_t value);
  void set_float(std::string_view name, float value);
  void set_string(std::string_view name, std::string_view value);
  void set_ints(std::string_view name, const Shape& values);
};

}  // namespace onnx_light
