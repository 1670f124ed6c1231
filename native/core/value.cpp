#include "core/value.h"

#include "core/error.h"

namespace onnx_light {

Value::Value() = default;
Value::Value(Tensor tensor) : kind_(Kind::Tensor), tensor_(std::move(tensor)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) { return *this = Value(other); }
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::sequence(DType element_type) {
  Value value;
  value.kind_ = Kind::Sequence;
  value.declared_type_ = element_type;
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  OL_CHECK(keys.rank() == 1 && keys.shape() == values.shape(), "a map cannot have keys of shape ",
           keys.shape(), " and values of shape ", values.shape());
  Value value;
  value.kind_ = Kind::Map;
  value.items_.emplace_back(std::move(keys));
  value.items_.emplace_back(std::move(values));
  return value;
}

DType Value::element_type() const {
  if (is_tensor()) return tensor_.dtype();
  return items_.empty() ? declared_type_ : items_.back().element_type();
}

void Value::require(Kind kind) const {
  static constexpr const char* kNames[] = {"no value", "a tensor", "a sequence", "a map"};
  OL_CHECK(kind_ == kind, "expected ", kNames[static_cast<int>(kind)], " but got ",
           kNames[static_cast<int>(kind_)]);
}

const Tensor& Value::tensor() const {
  require(Kind::Tensor);
  return tensor_;
}

Tensor& Value::tensor() {
  require(Kind::Tensor);
  return tensor_;
}

const std::vector<Value>& Value::items() const {
  require(Kind::Sequence);
  return items_;
}

std::vector<Value>& Value::items() {
  require(Kind::Sequence);
  return items_;
}

const Tensor& Value::map_keys() const {
  require(Kind::Map);
  return items_[0].tensor_;
}

const Tensor& Value::map_values() const {
  require(Kind::Map);
  return items_[1].tensor_;
}

void Value::reset() {
  kind_ = Kind::None;
  declared_type_ = DType::Undefined;
  tensor_ = Tensor();
  items_.clear();
}

}  // namespace onnx_light
