// Moving elements of any type, strings included.
#pragma once

#include "core/context.h"

namespace onnx_light {

// Work in pieces of this size stays in the first-level cache.
inline constexpr int64_t kBandBytes = 16 << 10;

inline const char* element_at(const Tensor& tensor, int64_t position) {
  return tensor.raw() + position * tensor.item_size();
}

inline char* element_at(Tensor& tensor, int64_t position) {
  return tensor.raw() + position * tensor.item_size();
}

// Strides, widths and positions count elements. A result too large for the caches is written past
// them, and other threads may read it only once its Mover is gone: make one inside each task.
class Mover {
 public:
  // `result` is all that the operator writes, and `source` what it reads; only their sizes matter.
  Mover(const NodeScope& scope, const Tensor& result, const Tensor& source);
  Mover(const NodeScope& scope, const Tensor& result) : Mover(scope, result, result) {}
  Mover(const Mover&) = delete;
  ~Mover();

  void copy(const char* source, char* target, int64_t count) const;
  void fill(const char* element, char* target, int64_t count) const;
  // A source stride may be zero or negative.
  void copy_rows(const char* source, int64_t source_stride, char* target, int64_t target_stride,
                 int64_t rows, int64_t width) const;
  // To adjacent rows, from those that start at `positions`.
  void gather_rows(const char* source, const int64_t* positions, char* target, int64_t rows,
                   int64_t width) const;

 private:
  DType type_;
  int64_t item_size_;
  Isa isa_;
  bool streaming_;
};

// These two run in parallel when the tensor is large.
void fill_tensor(const NodeScope& scope, const char* element, Tensor& target);
void copy_tensor(const NodeScope& scope, const Tensor& source, Tensor& target);

// One element: zero, false or the empty string.
const char* zero_element(DType type);

// A rectangle of a matrix: rows [row, row + rows) and columns [begin, end).
struct Band {
  int64_t row, rows, begin, end;
};

// Covers the row-major positions [begin, end) of a matrix with parts of one row, and with up to
// `most_rows` whole ones at a time.
template <class Body>
void for_each_band(int64_t begin, int64_t end, int64_t columns, int64_t most_rows, Body body) {
  while (begin < end) {
    const int64_t column = begin % columns;
    const int64_t whole = column == 0 ? std::min((end - begin) / columns, most_rows) : 0;
    const Band band{begin / columns, std::max<int64_t>(whole, 1), column,
                    std::min(columns, column + end - begin)};
    body(band);
    begin += band.rows * (band.end - band.begin);
  }
}

}  // namespace onnx_light
