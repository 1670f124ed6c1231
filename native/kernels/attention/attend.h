// Scaled dot-product attention, fused: only a few rows of scores exist at a time.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

// A tensor read as [batch, heads, rows, width], whose rows are contiguous.
struct Heads {
  Tensor tensor;
  int64_t batch = 0, heads = 0, rows = 0, width = 0;
  int64_t batch_stride = 0, head_stride = 0, row_stride = 0, first = 0;

  static Heads of_rank_4(const Tensor& tensor);
  // From [batch, rows, heads * width].
  static Heads of_rank_3(const Tensor& tensor, int64_t heads);
  // Of any rank up to 4, repeated to fill the first three dimensions.
  static Heads broadcast(const Tensor& tensor, int64_t batch, int64_t heads, int64_t rows);
  // Columns [first, first + heads * width) of [batch, rows, any], such as a packed projection.
  static Heads of_columns(const Tensor& tensor, int64_t first, int64_t heads, int64_t width);

  Shape shape() const { return {batch, heads, rows, width}; }
  int64_t offset(int64_t b, int64_t head, int64_t row) const {
    return first + b * batch_stride + head * head_stride + row * row_stride;
  }
  template <class T>
  T* at(int64_t b, int64_t head, int64_t row) const {
    return const_cast<T*>(tensor.raw<T>()) + offset(b, head, row);
  }
  // As a tensor of rank 4; a view if it lies that way.
  Tensor gathered(const NodeScope& scope) const;
};

// Numbered as qk_matmul_output_mode.
enum class ScoreStage { Product, Capped, Masked, Probabilities };

// The keys of one batch item, and where its queries stand among them.
struct KeySpan {
  int64_t count;
  int64_t first_position;             // Query i stands at this plus i,
  int64_t last_position = INT64_MAX;  // or here if that is less, as padding does.
  int64_t first_mask_column = 0;
};

// Q, K, V, Y, the mask and the scores are all FLOAT or all DOUBLE.
struct AttentionProblem {
  Heads q, k, v, y;
  double scale = 1, softcap = 0;
  // Optional: added to the scores. Keys beyond its width are hidden.
  Heads mask;
  // A mask value up to this one replaces the score, even a NaN. With NaN here, none does.
  double replacing = -__builtin_inf();
  // Query i stands at position first_position + i, and sees keys from `left` before that to `right`
  // after it. A negative bound is none.
  int64_t first_position = 0, left = -1, right = -1;
  // Optional: one for each batch item, in place of `first_position`.
  const KeySpan* spans = nullptr;
  // Optional: for each query head, one more score that weighs no value.
  const float* sinks = nullptr;
  // The result of a query that sees no key, and whether NaN weights count as zeros.
  double blind_result = 0;
  bool drops_nan_weights = false;
  // Optional: receives the scores at that stage, with `hidden_score` for the hidden keys if Masked.
  Heads scores;
  ScoreStage stage = ScoreStage::Product;
  double hidden_score = -__builtin_inf();
};

// Raises unless Q, K and V fit each other.
void check_heads(const Heads& q, const Heads& k, const Heads& v);

// A BOOL tensor as a mask of `type`.
Tensor mask_of_booleans(const NodeScope& scope, const Tensor& booleans, DType type, double if_true,
                        double if_false);
// A tensor of rank 4 with the rows of `past`, if any, and then those of `recent`.
Tensor append_rows(const NodeScope& scope, const Tensor* past, const Heads& recent);

// The kernel must be registered through with_attention_tuning, unless a head of K has one query.
void attend(const NodeScope& scope, const AttentionProblem& problem);
KernelDef with_attention_tuning(KernelDef definition);

}  // namespace onnx_light
