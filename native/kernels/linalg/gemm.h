// The matrix product under Gemm, MatMul, convolution, attention and the recurrent operators.
// T is float, double or int64_t.
//
//   Product<float> product{.m = m, .n = n, .k = k, .a = {a, k}, .b = {b, n}, .c = c, .c_stride =
//   n}; product.epilogue.row_bias = bias; gemm(ctx, product, GemmTuning::of(ctx));
#pragma once

#include "core/kernel.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

// The tiles are upper bounds: a dimension is cut into the fewest pieces that fit, of equal size.
struct GemmTuning {
  int64_t minimum_tasks = 2;  // Work that makes fewer tasks stays on the calling thread.
  int64_t tile_m = 1024;      // Rows of C to a task; they share one packing of B.
  int64_t tile_n = 128;       // With tile_k, the block of B that stays in the L2 cache.
  int64_t tile_k = 512;       // A strip of A, this deep, stays in the L1 cache.

  // For a kernel that was registered through with_gemm_tuning.
  static GemmTuning of(const NodeScope& scope);
};

// OL_REGISTER(with_gemm_tuning(KernelDef("MatMul", 1)).types(...).create<MatMul>());
KernelDef with_gemm_tuning(KernelDef definition);

// As NodeScope::parallel_tasks, or else in order on the calling thread.
template <class Body>
void run_tasks(const NodeScope& scope, bool is_parallel, int64_t tasks, const Body& body) {
  if (is_parallel) return scope.parallel_tasks(tasks, body);
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

// On the scope's threads, if it is large enough.
template <class T>
void gemm(const NodeScope& scope, const Product<T>& product, const GemmTuning& tuning = {});

// `count` products of the same sizes. `locate` gets a copy of `common` with its `item` set, and
// points it at that item's operands and result.
template <class T>
void gemm_batch(const NodeScope& scope, int64_t count, const Product<T>& common,
                FunctionRef<void(Product<T>&)> locate, const GemmTuning& tuning = {});

// On the calling thread, so also inside a task. The second computes only a part of C, whose first
// row and column are multiples of kStripRows and panel_width() where that operand is packed.
// They return how many blocks of B they went through.
template <class T>
int64_t gemm_serial(Isa isa, const Product<T>& product, const GemmTuning& tuning = {});
template <class T>
int64_t gemm_serial(Isa isa, const Product<T>& product, const Block& part,
                    const GemmTuning& tuning = {});

// The register tile is this many rows by panel_width() columns.
inline constexpr int64_t kStripRows = 6;
template <class T>
int64_t panel_width(Isa isa);

// Packing ahead of time, for an operand that is used again. `target` takes packed_*_size elements
// and must outlive the result, which serves any tiles, and products with a smaller m, n or k too.
// A row-major A gains little from it; B always gains.
inline int64_t packed_a_size(int64_t m, int64_t k) {
  return checked_mul(round_up(m, kStripRows), k);
}
template <class T>
int64_t packed_b_size(Isa isa, int64_t k, int64_t n) {
  return checked_mul(round_up(n, panel_width<T>(isa)), k);
}
template <class T>
Matrix<T> pack_a(const Matrix<T>& a, int64_t m, int64_t k, T* target);
template <class T>
Matrix<T> pack_b(Isa isa, const Matrix<T>& b, int64_t k, int64_t n, T* target);

// What those two return, for memory that is already filled.
template <class T>
Matrix<T> packed_matrix(const T* data, int64_t k) {
  return {data, k, 0, true};
}

}  // namespace onnx_light
