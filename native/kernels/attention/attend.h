// Scaled dot-product attention, fused: only a few rows of scores exist at a time.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

// A tensor read as [batch, heads, rows, width], whose rows are contiguous.
struct Heads {
  Tensor tensor;
  int64_t batch = 0, heads = 0, rows = 0, width = 0;
  int64_t batch_stride = 0, head_stride = 0, row_stride = 0;

  static Heads of_rank_4(const Tensor& tensor);
  // From [batch, rows, heads * width].
  static Heads of_rank_3(const Tensor& tensor, int64_t heads);
  // Of any rank up to 4, repeated to fill the first three dimensions.
  static Heads broadcast(const Tensor& tensor, int64_t batch, int64_t heads, int64_t rows);

  Shape shape() const { return {batch, heads, rows, width}; }
  int64_t offset(int64_t b, int64_t head, int64_t row) const {
    return b * batch_stride + head * head_stride + row * row_stride;
  }
  template <class T>
  T* at(int64_t b, int64_t head, int64_t row) const {
    return const_cast<T*>(tensor.raw<T>()) + offset(b, head, row);
  }
};

// Numbered as qk_matmul_output_mode.
enum class ScoreStage { Product, Capped, Masked, Probabilities };

// Q, K, V, Y and the scores are all FLOAT or all DOUBLE.
struct AttentionProblem {
  Heads q, k, v, y;
  double scale = 1, softcap = 0;
  // Optional: BOOL, or added to the scores. Keys beyond its width are masked.
  Heads mask;
  // Query i stands at position first_position + i, and sees keys from `left` before that to `right`
  // after it. A negative bound is none.
  int64_t first_position = 0, left = -1, right = -1;
  // Optional: how many keys each batch item has. Its queries are then the last of them.
  const int64_t* key_counts = nullptr;
  // Optional: receives the scores at that stage.
  Heads scores;
  ScoreStage stage = ScoreStage::Product;
};

// Raises unless Q, K and V fit each other.
void check_heads(const Heads& q, const Heads& k, const Heads& v);

// A query that sees no key gives zeros. The kernel must be registered through
// with_attention_tuning.
void attend(const NodeScope& scope, const AttentionProblem& problem);
KernelDef with_attention_tuning(KernelDef definition);

}  // namespace onnx_light
