// A short list of integers (dimensions, strides, axes, pads) and arithmetic on shapes.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace onnx_light {

// Of any length; the usual ones need no allocation.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values);
  Shape(const Shape& other);
  Shape& operator=(const Shape& other);
  ~Shape() {
    if (data_ != inline_) release();
  }
  static Shape filled(int64_t count, int64_t value);
  static Shape from(const int64_t* values, int64_t count);

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t index) { return data_[index]; }
  int64_t operator[](int64_t index) const { return data_[index]; }
  int64_t& back() { return data_[size_ - 1]; }
  int64_t back() const { return data_[size_ - 1]; }
  int64_t* data() { return data_; }
  const int64_t* data() const { return data_; }
  int64_t* begin() { return data_; }
  int64_t* end() { return data_ + size_; }
  const int64_t* begin() const { return data_; }
  const int64_t* end() const { return data_ + size_; }

  void push_back(int64_t value);
  void pop_back() { --size_; }
  void append(const Shape& other);
  void insert(int64_t index, int64_t value);
  void erase(int64_t index);
  void resize(int64_t count, int64_t value = 0);
  Shape slice(int64_t begin, int64_t end) const;
  bool contains(int64_t value) const;
  bool operator==(const Shape& other) const;

  // These raise on a negative dimension and on overflow.
  int64_t product() const { return product(0, size_); }
  int64_t product(int64_t begin, int64_t end) const;

 private:
  static constexpr int64_t kInline = 8;
  void assign(const int64_t* values, int64_t count);
  void reserve(int64_t count);
  void release();

  int64_t* data_ = inline_;
  int32_t size_ = 0;
  int32_t capacity_ = kInline;
  int64_t inline_[kInline];
};

// These raise on overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);

// From [-rank, rank) to [0, rank); anything else raises, as does a repeated axis.
int64_t normalize_axis(int64_t axis, int64_t rank);
Shape normalize_axes(const Shape& axes, int64_t rank);

// Strides count elements, not bytes.
Shape contiguous_strides(const Shape& shape);
Shape broadcast_shapes(const Shape& a, const Shape& b);
// The strides that read a contiguous `shape` as if it were `target`: 0 where it repeats.
// Raises unless `shape` broadcasts to `target`.
Shape broadcast_strides(const Shape& shape, const Shape& target);

}  // namespace onnx_light
