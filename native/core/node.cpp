#include "core/node.h"

#include "core/error.h"

namespace onnx_light {
namespace {

using Kind = Attribute::Kind;

const Attribute& or_empty(const Attribute* attribute) {
  static const Attribute empty{};
  return attribute ? *attribute : empty;
}

Attribute& replace(Node& node, std::string_view name, Kind kind) {
  std::erase_if(node.attributes, [&](const Attribute& old) { return old.name == name; });
  Attribute& attribute = node.attributes.emplace_back();
  attribute.name = name;
  attribute.kind = kind;
  return attribute;
}

}  // namespace

bool Node::is(std::string_view op, std::string_view of_domain) const {
  return op_type == op && domain == of_domain;
}

bool Node::has(std::string_view name) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name) return true;
  }
  return false;
}

const Attribute* Node::find(std::string_view name, Kind kind) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.name != name) continue;
    OL_CHECK(attribute.kind == kind, "attribute '", name, "' has the wrong type");
    return &attribute;
  }
  return nullptr;
}

const Attribute& Node::require(std::string_view name, Kind kind) const {
  const Attribute* attribute = find(name, kind);
  OL_CHECK(attribute, "attribute '", name, "' is required");
  return *attribute;
}

int64_t Node::get_int(std::string_view name) const { return require(name, Kind::Int).ints[0]; }

int64_t Node::get_int(std::string_view name, int64_t fallback) const {
  return has(name) ? get_int(name) : fallback;
}

float Node::get_float(std::string_view name) const { return require(name, Kind::Float).floats[0]; }

float Node::get_float(std::string_view name, float fallback) const {
  return has(name) ? get_float(name) : fallback;
}

std::string_view Node::get_string(std::string_view name) const {
  return require(name, Kind::String).strings[0];
}

std::string_view Node::get_string(std::string_view name, std::string_view fallback) const {
  return has(name) ? get_string(name) : fallback;
}

const Tensor& Node::get_tensor(std::string_view name) const {
  return require(name, Kind::Tensor).tensor;
}

const Shape& Node::get_ints(std::string_view name) const {
  return or_empty(find(name, Kind::Ints)).ints;
}

const std::vector<float>& Node::get_floats(std::string_view name) const {
  return or_empty(find(name, Kind::Floats)).floats;
}

const std::vector<std::string>& Node::get_strings(std::string_view name) const {
  return or_empty(find(name, Kind::Strings)).strings;
}

int Node::get_choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view chosen = get_string(name, *choices.begin());
  for (const std::string_view& choice : choices) {
    if (choice == chosen) return &choice - choices.begin();
  }
  std::string known;
  for (std::string_view choice : choices) known += join({known.empty() ? "" : ", ", choice});
  fail("attribute '", name, "' is '", chosen, "', not one of ", known);
}

void Node::set_int(std::string_view name, int64_t value) {
  replace(*this, name, Kind::Int).ints = {value};
}

void Node::set_float(std::string_view name, float value) {
  replace(*this, name, Kind::Float).floats.push_back(value);
}

void Node::set_string(std::string_view name, std::string_view value) {
  std::string copy(value);  // It may be a view of another attribute, which is about to move.
  replace(*this, name, Kind::String).strings.push_back(std::move(copy));
}

void Node::set_ints(std::string_view name, const Shape& values) {
  const Shape copy = values;
  replace(*this, name, Kind::Ints).ints = copy;
}

}  // namespace onnx_light
