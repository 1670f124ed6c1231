// What flows along a graph's edges.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace onnx_light {

// A tensor, a sequence or a map. An optional is its content, or none.
class Value {
 public:
  enum class Kind : uint8_t { None, Tensor, Sequence, Map };

  Value();
  Value(Tensor tensor);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value sequence(DType element_type);     // Empty; fill it through items().
  static Value map(Tensor keys, Tensor values);  // Both of rank 1 and of one length.

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  bool is_sequence() const { return kind_ == Kind::Sequence; }
  // Of a tensor, of a sequence's tensors or of a map's values. Undefined for none.
  DType element_type() const;

  // Each of these raises for a value of another kind.
  const Tensor& tensor() const;
  Tensor& tensor();
  const std::vector<Value>& items() const;
  std::vector<Value>& items();
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

  void reset();

 private:
  void require(Kind kind) const;

  Kind kind_ = Kind::None;
  DType declared_type_ = DType::Undefined;
  Tensor tensor_;
  std::vector<Value> items_;
};

}  // namespace onnx_light
