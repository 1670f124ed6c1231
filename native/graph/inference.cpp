#include "graph/inference.h"

#include <algorithm>
#include <unordered_map>

#include "graph/model.h"

namespace onnx_light {
namespace {

constexpr int64_t kMostEntries = 64;

struct Entry {
  std::string_view domain;
  Rule rule;
};

std::unordered_multimap<std::string_view, Entry>& rules() {
  static auto* by_operator = new std::unordered_multimap<std::string_view, Entry>;
  return *by_operator;
}

}  // namespace

const StaticType& Inference::input(int index) const {
  static const StaticType unknown{};
  return has_input(index) ? model_.values[node.inputs[index]].type : unknown;
}

DType Inference::type(int index) const { return input(index).element_type; }
bool Inference::has_shape(int index) const { return input(index).has_shape; }

const Shape& Inference::shape(int index) const {
  OL_CHECK(has_shape(index), "the shape of input ", index, " is not known");
  return input(index).shape;
}

const Tensor* Inference::constant(int index) const {
  if (!has_input(index)) return nullptr;
  const Value& value = model_.values[node.inputs[index]].constant;
  return value.is_tensor() ? &value.tensor() : nullptr;
}

std::optional<Shape> Inference::entries(int index) const {
  if (type(index) != DType::Int64 || !has_shape(index) || shape(index).size() > 1) return {};
  const int64_t count = shape(index).empty() ? 1 : shape(index)[0];
  if (count < 0 || count > kMostEntries) return {};
  const ValueInfo& info = model_.values[node.inputs[index]];
  if (!constant(index)) return info.has_entries ? info.entries : Shape::filled(count, kOpaque);
  Shape numbers = constant(index)->to_ints();
  for (int64_t& number : numbers) number = std::max(number, kOpaque);
  return numbers;
}

std::optional<Shape> Inference::argument(std::string_view attribute, int index) const {
  if (!has_input(index)) return node.get_ints(attribute);
  if (!constant(index) || !kIntegers.contains(type(index))) return {};
  return constant(index)->to_ints();
}

Shape Inference::broadcast(const Shape& a, const Shape& b) const {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  int64_t* size = result.end() - b.size();
  for (int64_t other : b) *size = model_.symbols.broadcast(*size, other), ++size;
  return result;
}

void Inference::set_type(int index, DType type) {
  if (node.output(index) == kOmitted) return;
  refine(model_.symbols, model_.values[node.outputs[index]].type, {type, false, {}});
}

void Inference::set_shape(int index, const Shape& shape) {
  if (node.output(index) == kOmitted) return;
  refine(model_.symbols, model_.values[node.outputs[index]].type, {DType::Undefined, true, shape});
}

void Inference::set_entries(const Shape& entries) {
  if (node.output(0) == kOmitted) return;
  ValueInfo& info = model_.values[node.outputs[0]];
  const StaticType& type = info.type;
  info.has_entries =
      type.element_type == DType::Int64 && type.has_shape &&
      (type.shape.empty() ? entries.size() == 1 : type.shape == Shape{entries.size()});
  info.entries = entries;
}

void Inference::set_like(int index, int from) {
  set_type(index, type(from));
  if (has_shape(from)) set_shape(index, shape(from));
}

void like_first_input(Inference& node) { node.set_like(0, 0); }

bool register_rule(std::string_view domain, std::string_view operators, Rule rule) {
  for (size_t start = 0; start < operators.size();) {
    const size_t end = std::min(operators.find(' ', start), operators.size());
    rules().emplace(operators.substr(start, end - start), Entry{domain, rule});
    start = end + 1;
  }
  return true;
}

void infer(Model& model, const Node& node) {
  for (auto [entry, end] = rules().equal_range(node.op_type); entry != end; ++entry) {
    if (entry->second.domain != node.domain) continue;
    Inference inference(model, node);
    try {
      entry->second.rule(inference);
    } catch (const Error&) {
      // If the node is invalid, its kernel says so when it runs.
    }
  }
}

void refine(Symbols& symbols, StaticType& known, const StaticType& learnt) {
  if (learnt.element_type != DType::Undefined) known.element_type = learnt.element_type;
  if (!learnt.has_shape) return;
  if (!known.has_shape || known.shape.size() != learnt.shape.size()) {
    known.has_shape = true;
    known.shape = Shape::filled(learnt.shape.size(), -1);
  }
  for (int64_t axis = 0; axis < known.shape.size(); ++axis) {
    int64_t& size = known.shape[axis];
    const int64_t given = learnt.shape[axis];
    if (given >= 0 || (size < 0 && is_symbol(given))) size = given;
    if (size == -1) size = symbols.fresh();
  }
}

StaticType without_symbols(const Model& model, ValueId id) {
  StaticType type = id == kOmitted ? StaticType() : model.values[id].type;
  for (int64_t& size : type.shape) size = std::max<int64_t>(size, -1);
  return type;
}

}  // namespace onnx_light
