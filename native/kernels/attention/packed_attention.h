// What com.microsoft's Attention, QAttention and MultiHeadAttention share.
#pragma once

#include "kernels/attention/attend.h"

namespace onnx_light {

// The attributes num_heads, scale, unidirectional and mask_filter_value, and the masks.
class MaskedAttention {
 public:
  explicit MaskedAttention(const Node& node);

  int64_t heads() const { return heads_; }
  // Returns FLOAT [batch, sequence, hidden], for a problem that has its FLOAT Q, K and V and its
  // first position. `padding` is INT32: lengths, lengths and then starts, or zero for a hidden key.
  Tensor attend(const NodeScope& scope, AttentionProblem& p, const Tensor* padding,
                const Tensor* bias) const;

 private:
  Tensor padding_mask(const Tensor& padding, const AttentionProblem& p, bool is_causal) const;

  int64_t heads_;
  float scale_, filter_;
  bool is_unidirectional_;
};

// [batch or 1, heads or 1, sequence, keys], as FLOAT.
Tensor checked_attention_bias(const NodeScope& scope, const Tensor& bias, const Heads& q,
                              int64_t keys);

// Attention and QAttention, from their projection on.
class PackedAttention {
 public:
  explicit PackedAttention(const Node& node);

  // `qkv` is FLOAT [batch, sequence, Q K V]. Sets the FLOAT outputs 0 and 1.
  void run(Context& ctx, const Tensor& qkv, const Tensor* padding, const Tensor* past,
           const Tensor* bias) const;

 private:
  MaskedAttention core_;
  Shape sizes_;
};

}  // namespace onnx_light
