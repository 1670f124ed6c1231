#include "kernels/attention/packed_attention.h"

#include "kernels/elementwise/map.h"
#include "kernels/linalg/operands.h"
#include "kernels/shape/concat.h"

namespace onnx_light {
namespace {

constexpr float kLowestFloat = -__FLT_MAX__;

}  // namespace

MaskedAttention::MaskedAttention(const Node& node)
    : heads_(node.get_int("num_heads")),
      scale_(node.get_float("scale", 0)),
      filter_(node.get_float("mask_filter_value", -10000)),
      is_unidirectional_(node.get_int("unidirectional", 0) == 1) {
  OL_CHECK(heads_ > 0, "num_heads must be positive, not ", heads_);
}

Tensor MaskedAttention::padding_mask(const Tensor& padding, const AttentionProblem& p,
                                     bool is_causal) const {
  const int64_t batch = p.q.batch, keys = p.k.rows, size = padding.size();
  const bool has_lengths = padding.rank() == 1, has_rows = padding.rank() == 3;
  const bool has_starts = has_lengths && size == 2 * batch;
  const bool fits = has_lengths ? size == batch || has_starts || size == 3 * batch + 2
                    : has_rows  ? padding.shape() == Shape{batch, p.q.rows, keys}
                                : padding.rank() == 2 && padding.dim(0) == batch &&
                                      (padding.dim(1) == keys || padding.dim(1) == 1);
  OL_CHECK(fits, "a mask of shape ", padding.shape(), " does not fit ", batch, " batch items of ",
           p.q.rows, " queries and ", keys, " keys");
  const int64_t rows = has_rows || is_causal ? p.q.rows : 1;
  const int32_t* given = padding.data<int32_t>();
  Tensor mask(DType::Float, {batch, 1, rows, keys});
  float* row = mask.data<float>();
  if (mask.size() == 0) return mask;
  const int64_t columns = padding.dim(-1);
  for (int64_t i = 0; i < batch * rows; ++i, row += keys) {
    const int64_t b = i / rows;
    for (int64_t key = 0; key < keys; ++key) {
      // One column of flags stands for no mask at all.
      const bool is_seen = has_lengths
                               ? key < given[b] && (!has_starts || key >= given[batch + b])
                               : columns != keys || given[(has_rows ? i : b) * keys + key] > 0;
      row[key] = is_seen ? 0 : filter_;
    }
    // Finite, so that a query whose keys are all padding weighs them as onnxruntime does.
    for (int64_t key = p.first_position + i % rows + 1; is_causal && key < keys; ++key) {
      row[key] = kLowestFloat;
    }
  }
  return mask;
}

Tensor MaskedAttention::attend(const NodeScope& scope, AttentionProblem& p, const Tensor* padding,
                               const Tensor* bias) const {
  check_heads(p.q, p.k, p.v);
  const Heads& q = p.q;
  p.scale = scale_ != 0 ? scale_ : 1 / __builtin_sqrt(std::max<int64_t>(1, q.width));
  const bool is_causal = is_unidirectional_ && q.rows > 1;
  if (is_causal && !padding) p.right = 0;
  Tensor mask = padding ? padding_mask(*padding, p, is_causal) : Tensor();
  if (bias) {
    const Tensor added = checked_attention_bias(scope, *bias, q, p.k.rows);
    mask = padding ? broadcast_sum(scope, added, mask) : added;
  }
  if (mask.defined()) p.mask = Heads::broadcast(mask, q.batch, q.heads, q.rows);
  p.hidden_score = kLowestFloat;
  const Tensor y(DType::Float, {q.batch, q.rows, checked_mul(q.heads, p.v.width)});
  p.y = Heads::of_rank_3(y, q.heads);
  onnx_light::attend(scope, p);
  return y;
}

Tensor checked_attention_bias(const NodeScope& scope, const Tensor& bias, const Heads& q,
                              int64_t keys) {
  const Shape &s = bias.shape(), full{q.batch, q.heads, q.rows, keys};
  OL_CHECK(s.size() == 4 && (s[0] == 1 || s[0] == q.batch) && (s[1] == 1 || s[1] == q.heads) &&
               s[2] == q.rows && s[3] == keys,
           "attention_bias must have the shape ", full, ", or 1 for its batch or heads, not ", s);
  return scope.cast(bias, DType::Float);
}

PackedAttention::PackedAttention(const Node& node)
    : core_(node), sizes_(node.get_ints("qkv_hidden_sizes")) {
  if (node.get_int("do_rotary", 0)) unsupported("do_rotary, which onnxruntime has only on GPUs");
  if (node.get_int("past_present_share_buffer", 0)) {
    unsupported("past_present_share_buffer, which onnxruntime has only on GPUs");
  }
  OL_CHECK(sizes_.empty() || (sizes_.size() == 3 && sizes_[0] == sizes_[1] && sizes_.product() > 0),
           "qkv_hidden_sizes must be three sizes, of which the first two are equal, not ", sizes_);
}

void PackedAttention::run(Context& ctx, const Tensor& qkv, const Tensor* padding,
                          const Tensor* past, const Tensor* bias) const {
  OL_CHECK(qkv.rank() == 3, "the input must be [batch, sequence, hidden]");
  const int64_t heads = core_.heads(), columns = qkv.dim(2);
  const int64_t key_size = sizes_.empty() ? columns / 3 : sizes_[0];
  const int64_t value_size = sizes_.empty() ? key_size : sizes_[2];
  OL_CHECK(2 * key_size + value_size == columns && key_size % heads == 0 && value_size % heads == 0,
           "the weights' ", columns, " columns cannot be split into Q, K and V of ", heads,
           " heads");
  AttentionProblem p;
  p.q = Heads::of_columns(qkv, 0, heads, key_size / heads);
  p.k = Heads::of_columns(qkv, key_size, heads, key_size / heads);
  p.v = Heads::of_columns(qkv, 2 * key_size, heads, value_size / heads);
  if (past || ctx.has_output(1)) {
    OL_CHECK(key_size == value_size, "past and present need keys and values of one size");
    Tensor present(DType::Float, {2, p.k.batch, heads, p.k.rows, p.k.width});
    const int64_t half = present.size() / 2;
    ctx.copy(DType::Float, p.k.gathered(ctx).raw(), present.raw<float>(), half);
    ctx.copy(DType::Float, p.v.gathered(ctx).raw(), present.raw<float>() + half, half);
    if (past) {
      OL_CHECK(past->rank() == 5, "past must be [2, batch, heads, length, size], not ",
               past->shape());
      p.first_position = past->dim(3);
      const Tensor parts[] = {ctx.cast(*past, DType::Float), present};
      present = concatenate(ctx, 2, [&](int64_t i) -> const Tensor& { return parts[i]; }, 3, false);
    }
    const Shape each = present.shape().slice(1, 5);
    p.k = Heads::of_rank_4(present.view(0, each));
    p.v = Heads::of_rank_4(present.view(present.size() / 2, each));
    if (ctx.has_output(1)) ctx.set_output(1, present);
  }
  ctx.set_output(0, core_.attend(ctx, p, padding, bias));
}

namespace {

class Attention : public Kernel {
 public:
  explicit Attention(Setup& setup) : core_(setup.node()), weights_(setup, kWeights, false) {}

  void run(Context& ctx) const override {
    const Tensor &x = ctx.input(kInput), *bias = ctx.optional_input(kBias);
    const Shape& w = weights_.shape(ctx);
    OL_CHECK(x.rank() == 3 && w.size() == 2 && x.dim(2) == w[0], "the input ", x.shape(),
             " must be [batch, sequence, hidden], and the weights ", w, " [hidden, Q K V]");
    OL_CHECK(!bias || bias->shape() == Shape{w[1]}, "the bias must have ", w[1],
             " values, not the shape ", bias->shape());
    Tensor qkv(DType::Float, {x.dim(0), x.dim(1), w[1]});
    gemm<float>(ctx, {.m = x.shape().product(0, 2),
                      .n = w[1],
                      .k = w[0],
                      .a = {x.data<float>(), w[0]},
                      .b = weights_.matrix<float>(ctx, 0, w[0], w[1]),
                      .c = qkv.data<float>(),
                      .c_stride = w[1],
                      .epilogue = {.column_bias = bias ? bias->data<float>() : nullptr}});
    core_.run(ctx, qkv, ctx.optional_input(kPadding), ctx.optional_input(kPast),
              ctx.optional_input(kAttentionBias));
  }

 private:
  enum Input { kInput, kWeights, kBias, kPadding, kPast, kAttentionBias };

  PackedAttention core_;
  Weights weights_;
};

OL_REGISTER(with_attention_tuning(KernelDef("Attention", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .create<Attention>());

}  // namespace
}  // namespace onnx_light
