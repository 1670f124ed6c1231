// What the operators that multiply matrices share: shapes, types and constant weights.
#pragma once

#include "kernels/linalg/gemm.h"

namespace onnx_light {

// Registers the tuning schema and the types of MatMul. The kernel sees float, double or int64_t,
// whose wrapped result is also that of every other integer type.
KernelDef with_product_types(KernelDef definition, TypeSet integers);
DType computing_type(DType type);

template <class Body>
void dispatch_product(DType type, Body&& body) {
  dispatch<float, double, int64_t>(type, body);
}

// Where the element number `item` of a row-major `batch` lies, given these strides.
int64_t offset_of_item(int64_t item, const Shape& batch, const Shape& strides);

// The rules of numpy.matmul: stacks of matrices that broadcast, and vectors.
struct MatMulShapes {
  MatMulShapes(const Shape& a, const Shape& b);

  // If all items share one B, their rows become those of a single product.
  void merge_rows();
  // Which matrix of A, and of B, an item multiplies.
  int64_t a_index(int64_t item) const { return offset_of_item(item, batch, a_strides); }
  int64_t b_index(int64_t item) const { return offset_of_item(item, batch, b_strides); }

  int64_t m, n, k, count, b_count;
  Shape batch, a_strides, b_strides, result;
};

// The right operand: a stack of matrices, packed at set-up if it is a constant. FLOAT16 stays so.
class Weights {
 public:
  Weights() = default;
  // With `transposed`, each matrix is stored n by k.
  Weights(Setup& setup, int index, bool transposed);

  static bool packs(const Tensor& constant, bool transposed);
  bool is_packed() const { return packed_.defined(); }
  const Shape& shape(const Context& ctx) const;
  // The stack's matrix number `index`, as k by n.
  template <class T>
  Matrix<T> matrix(const Context& ctx, int64_t index, int64_t k, int64_t n) const {
    if (is_packed()) {
      const bool holds_halves = packed_.dtype() == DType::Float16 && std::is_same_v<T, float>;
      const char* first =
          holds_halves ? packed_.raw() : reinterpret_cast<const char*>(packed_.data<T>());
      Matrix<T> b = packed_matrix(
          reinterpret_cast<const T*>(first + index * packed_.shape()[1] * packed_.item_size()), k);
      b.holds_halves = holds_halves;
      return b;
    }
    const T* data = ctx.input(index_).data<T>() + index * k * n;
    return transposed_ ? Matrix<T>{data, 1, k} : Matrix<T>{data, n, 1};
  }

 private:
  int index_ = 0;
  bool transposed_ = false;
  Shape shape_;
  Tensor packed_;
};

}  // namespace onnx_light
