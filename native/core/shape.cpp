#include "core/shape.h"

#include <cstring>

#include "core/error.h"

namespace onnx_light {

Shape::Shape(std::initializer_list<int64_t> values) { assign(values.begin(), values.size()); }
Shape::Shape(const Shape& other) { assign(other.data_, other.size_); }

Shape& Shape::operator=(const Shape& other) {
  if (this != &other) assign(other.data_, other.size_);
  return *this;
}

Shape Shape::filled(int64_t count, int64_t value) {
  Shape shape;
  shape.resize(count, value);
  return shape;
}

Shape Shape::from(const int64_t* values, int64_t count) {
  Shape shape;
  shape.assign(values, count);
  return shape;
}

void Shape::assign(const int64_t* values, int64_t count) {
  if (count < 0 || count > capacity_) reserve(count);
  for (size_ = 0; size_ < count; ++size_) data_[size_] = values[size_];
}

void Shape::reserve(int64_t count) {
  OL_CHECK(count >= 0 && count < INT32_MAX / 2, "a list cannot have ", count, " entries");
  if (count <= capacity_) return;
  int64_t* larger = new int64_t[2 * count];
  std::memcpy(larger, data_, size_ * sizeof(int64_t));
  if (data_ != inline_) release();
  data_ = larger;
  capacity_ = 2 * count;
}

void Shape::release() { delete[] data_; }

void Shape::push_back(int64_t value) {
  if (size_ == capacity_) reserve(size_ + 1);
  data_[size_++] = value;
}

void Shape::append(const Shape& other) {
  for (int64_t i = 0, count = other.size(); i < count; ++i) push_back(other[i]);
}

void Shape::insert(int64_t index, int64_t value) {
  push_back(0);
  for (int64_t i = size_ - 1; i > index; --i) data_[i] = data_[i - 1];
  data_[index] = value;
}

void Shape::erase(int64_t index) {
  for (int64_t i = index + 1; i < size_; ++i) data_[i - 1] = data_[i];
  --size_;
}

void Shape::resize(int64_t count, int64_t value) {
  reserve(count);
  for (int64_t i = size_; i < count; ++i) data_[i] = value;
  size_ = count;
}

Shape Shape::slice(int64_t begin, int64_t end) const {
  OL_CHECK(0 <= begin && begin <= end && end <= size_, "shape ", *this, " has too few dimensions");
  return from(data_ + begin, end - begin);
}

bool Shape::contains(int64_t value) const {
  for (int64_t entry : *this) {
    if (entry == value) return true;
  }
  return false;
}

bool Shape::operator==(const Shape& other) const {
  if (size_ != other.size_) return false;
  for (int64_t i = 0; i < size_; ++i) {
    if (data_[i] != other.data_[i]) return false;
  }
  return true;
}

int64_t Shape::product(int64_t begin, int64_t end) const {
  OL_CHECK(begin >= 0 && end <= size_, "shape ", *this, " has too few dimensions");
  // Zeros are set aside, so that every partial product of an accepted shape fits too.
  int64_t product = 1;
  bool has_zero = false;
  for (int64_t i = begin; i < end; ++i) {
    OL_CHECK(data_[i] >= 0, "shape ", *this, " has a negative dimension");
    has_zero |= data_[i] == 0;
    OL_CHECK(data_[i] == 0 || !__builtin_mul_overflow(product, data_[i], &product), "shape ", *this,
             " has too many elements");
  }
  return has_zero ? 0 : product;
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum;
  OL_CHECK(!__builtin_add_overflow(a, b, &sum), "size overflow in ", a, " + ", b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product;
  OL_CHECK(!__builtin_mul_overflow(a, b, &product), "size overflow in ", a, " * ", b);
  return product;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  OL_CHECK(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Shape normalize_axes(const Shape& axes, int64_t rank) {
  Shape result;
  for (int64_t axis : axes) {
    axis = normalize_axis(axis, rank);
    OL_CHECK(!result.contains(axis), "axes ", axes, " name axis ", axis, " twice");
    result.push_back(axis);
  }
  return result;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = Shape::filled(shape.size(), 1);
  for (int64_t i = shape.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  int64_t* aligned = result.end() - shorter.size();
  for (int64_t i = 0; i < shorter.size(); ++i) {
    if (aligned[i] == 1) aligned[i] = shorter[i];
    OL_CHECK(shorter[i] == 1 || shorter[i] == aligned[i], "shapes ", a, " and ", b,
             " do not broadcast");
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  const int64_t missing = target.size() - shape.size();
  OL_CHECK(missing >= 0, "shape ", shape, " does not broadcast to ", target);
  Shape strides = Shape::filled(target.size(), 0);
  for (int64_t i = shape.size() - 1, stride = 1; i >= 0; stride *= shape[i--]) {
    if (shape[i] == 1) continue;
    OL_CHECK(shape[i] == target[missing + i], "shape ", shape, " does not broadcast to ", target);
    strides[missing + i] = stride;
  }
  return strides;
}

}  // namespace onnx_light
