// A contiguous, row-major tensor. Copies and views share its memory.
#pragma once

#include <string>

#include "core/dtype.h"
#include "core/shape.h"

namespace onnx_light {

struct Buffer;

template <>
inline constexpr DType dtype_of<std::string> = DType::String;

class Tensor {
 public:
  Tensor();
  // Uninitialised (strings are empty) and 64-byte aligned. Raises if the size is absurd.
  Tensor(DType type, const Shape& shape);
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();

  static Tensor zeros(DType type, const Shape& shape);
  static Tensor scalar(DType type, double value);
  static Tensor from_ints(const Shape& values);  // INT64, of rank 1.
  // Over memory that the caller keeps alive. Never written to.
  static Tensor borrow(DType type, const Shape& shape, const void* data);
  // Over all of a buffer, whose one reference it takes over.
  static Tensor adopt(DType type, const Shape& shape, Buffer* buffer);

  bool defined() const { return type_ != DType::Undefined; }
  DType dtype() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return shape_.size(); }
  int64_t dim(int64_t axis) const;  // Negative counts from the end; out of range raises.
  int64_t size() const { return size_; }
  int64_t item_size() const { return onnx_light::item_size(type_); }
  int64_t bytes() const { return size_ * item_size(); }

  // These raise unless T is the element type. Inputs and views are aligned only as T is.
  template <class T>
  const T* data() const {
    return static_cast<const T*>(checked_data(dtype_of<T>));
  }
  template <class T>
  T* data() {
    return static_cast<T*>(checked_data(dtype_of<T>));
  }
  // Unchecked, for moving data by size: raw() is bytes, raw<uint32_t>() any 4-byte type.
  template <class T = char>
  const T* raw() const {
    return static_cast<const T*>(data_);
  }
  template <class T = char>
  T* raw() {
    return static_cast<T*>(data_);
  }

  // For parameters that come as inputs, of any numeric type. The first two need one element.
  int64_t to_int() const;
  double to_double() const;
  Shape to_ints() const;

  // Views, which copy nothing.
  Tensor reshaped(const Shape& shape) const;
  Tensor view(int64_t first_element, const Shape& shape) const;
  Tensor reinterpreted(DType type) const;  // Of the same item size.

  Tensor clone() const;
  // Whether nothing else can see this memory, so that it may be overwritten or given away.
  bool is_exclusive() const;
  // The pool's memory behind it; null if it is borrowed.
  Buffer* buffer() const { return buffer_; }

 private:
  void* checked_data(DType expected) const;

  void* data_ = nullptr;
  Buffer* buffer_ = nullptr;
  int64_t size_ = 0;
  DType type_ = DType::Undefined;
  Shape shape_;
};

// Both work for strings too. The ranges must not overlap.
void copy_elements(DType type, const void* source, void* target, int64_t count);
void fill_elements(DType type, const void* element, void* target, int64_t count);

// Uninitialised working memory from the pool, 64-byte aligned. Tasks may make their own.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : memory_(DType::UInt8, {count, int64_t{sizeof(T)}}) {}
  T* data() { return memory_.raw<T>(); }
  const T* data() const { return memory_.raw<T>(); }
  T& operator[](int64_t index) { return data()[index]; }
  const T& operator[](int64_t index) const { return data()[index]; }

 private:
  Tensor memory_;
};

}  // namespace onnx_light
