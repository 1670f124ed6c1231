#include "core/tensor.h"

#include <cstring>
#include <new>
#include <utility>

#include "core/buffer.h"
#include "core/convert.h"
#include "core/error.h"

namespace onnx_light {

Tensor::Tensor() = default;

Tensor::Tensor(DType type, const Shape& shape)
    : size_(shape.product()), type_(type), shape_(shape) {
  OL_CHECK(defined(), "a tensor needs an element type");
  buffer_ = acquire_buffer(checked_mul(size_, item_size()));
  data_ = buffer_->data;
  if (type == DType::String) {
    for (int64_t i = 0; i < size_; ++i) new (raw<std::string>() + i) std::string();
    buffer_->strings = size_;
  }
}

Tensor::Tensor(const Tensor& other)
    : data_(other.data_),
      buffer_(other.buffer_),
      size_(other.size_),
      type_(other.type_),
      shape_(other.shape_) {
  if (buffer_) retain(buffer_);
}

Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }

Tensor& Tensor::operator=(const Tensor& other) { return *this = Tensor(other); }

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  if (buffer_) release(buffer_);
  data_ = std::exchange(other.data_, nullptr);
  buffer_ = std::exchange(other.buffer_, nullptr);
  size_ = std::exchange(other.size_, 0);
  type_ = std::exchange(other.type_, DType::Undefined);
  shape_ = other.shape_;
  return *this;
}

Tensor::~Tensor() {
  if (buffer_) release(buffer_);
}

Tensor Tensor::zeros(DType type, const Shape& shape) {
  Tensor tensor(type, shape);
  if (type != DType::String) std::memset(tensor.data_, 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::scalar(DType type, double value) {
  Tensor tensor(type, {});
  convert(DType::Double, &value, type, tensor.data_, 1);
  return tensor;
}

Tensor Tensor::from_ints(const Shape& values) {
  return borrow(DType::Int64, {values.size()}, values.data()).clone();
}

Tensor Tensor::borrow(DType type, const Shape& shape, const void* data) {
  Tensor tensor;
  tensor.data_ = const_cast<void*>(data);
  tensor.size_ = shape.product();
  tensor.type_ = type;
  tensor.shape_ = shape;
  return tensor;
}

Tensor Tensor::adopt(DType type, const Shape& shape, Buffer* buffer) {
  Tensor tensor = borrow(type, shape, buffer->data);
  tensor.buffer_ = buffer;
  return tensor;
}

int64_t Tensor::dim(int64_t axis) const { return shape_[normalize_axis(axis, rank())]; }

void* Tensor::checked_data(DType expected) const {
  OL_CHECK(type_ == expected, "expected a tensor of ", expected, ", not of ", type_);
  return data_;
}

int64_t Tensor::to_int() const {
  OL_CHECK(size_ == 1, "expected one element, not shape ", shape_);
  return to_ints()[0];
}

double Tensor::to_double() const {
  OL_CHECK(size_ == 1, "expected one element, not shape ", shape_);
  double value;
  convert(type_, data_, DType::Double, &value, 1);
  return value;
}

Shape Tensor::to_ints() const {
  Shape values = Shape::filled(size_, 0);
  convert(type_, data_, DType::Int64, values.data(), size_);
  return values;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  OL_CHECK(shape.product() == size_, "cannot reshape ", shape_, " to ", shape);
  return view(0, shape);
}

Tensor Tensor::view(int64_t first_element, const Shape& shape) const {
  Tensor result = *this;
  result.size_ = shape.product();
  OL_CHECK(first_element >= 0 && first_element <= size_ - result.size_, "a view of shape ", shape,
           " at element ", first_element, " does not fit in ", shape_);
  result.shape_ = shape;
  result.data_ = result.raw() + first_element * item_size();
  return result;
}

Tensor Tensor::reinterpreted(DType type) const {
  OL_CHECK(onnx_light::item_size(type) == item_size() &&
               (type == DType::String) == (type_ == DType::String),
           "cannot reinterpret ", type_, " as ", type);
  Tensor result = *this;
  result.type_ = type;
  return result;
}

Tensor Tensor::clone() const {
  Tensor result(type_, shape_);
  copy_elements(type_, data_, result.data_, size_);
  return result;
}

bool Tensor::is_exclusive() const { return buffer_ && is_unique(buffer_); }

void copy_elements(DType type, const void* source, void* target, int64_t count) {
  if (type == DType::String) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<std::string*>(target)[i] = static_cast<const std::string*>(source)[i];
    }
  } else if (count > 0) {
    std::memcpy(target, source, count * item_size(type));
  }
}

void fill_elements(DType type, const void* element, void* target, int64_t count) {
  if (type == DType::String) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<std::string*>(target)[i] = *static_cast<const std::string*>(element);
    }
    return;
  }
  if (count <= 0) return;
  // Every item size divides a cache line, so whole lines of the pattern can be stored.
  constexpr int64_t kLine = 64;
  char line[kLine];
  dispatch_by_size(type, [&]<class T>() {
    for (size_t at = 0; at < kLine; at += sizeof(T)) std::memcpy(line + at, element, sizeof(T));
  });
  char* out = static_cast<char*>(target);
  int64_t bytes = count * item_size(type);
  for (; bytes >= kLine; bytes -= kLine, out += kLine) std::memcpy(out, line, kLine);
  std::memcpy(out, line, bytes);
}

}  // namespace onnx_light
