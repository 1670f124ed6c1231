// The Attention operator. Half types are computed in float.
#include "kernels/attention/attend.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

enum Input { kQ, kK, kV, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output { kY, kPresentKey, kPresentValue, kScores };

class Attention : public Kernel {
 public:
  explicit Attention(Setup& setup) {
    const Node& node = setup.node();
    q_heads_ = node.get_int("q_num_heads", 0), kv_heads_ = node.get_int("kv_num_heads", 0);
    has_scale_ = node.has("scale");
    options_.scale = node.get_float("scale", 1), options_.softcap = node.get_float("softcap", 0);
    options_.left = node.get_int("left_window_size", -1);
    options_.right = node.get_int("right_window_size", -1);
    OL_CHECK(options_.left >= -1 && options_.right >= -1, "a window size must be -1 or more");
    if (node.get_int("is_causal", 0)) options_.right = 0;
    const int64_t mode = node.get_int("qk_matmul_output_mode", 0);
    OL_CHECK(mode >= 0 && mode <= 3, "qk_matmul_output_mode must be 0 to 3, not ", mode);
    options_.stage = static_cast<ScoreStage>(mode);
    if (node.has("softmax_precision")) precision_ = to_dtype(node.get_int("softmax_precision"));
    OL_CHECK(precision_ == DType::Undefined || kFloats.contains(precision_),
             "softmax_precision must be a float type, not ", precision_);
    OL_CHECK(setup.has_input(kPastKey) == setup.has_input(kPastValue),
             "past_key and past_value must be given together");
    OL_CHECK(!setup.has_input(kPastKey) || !setup.has_input(kKeyCounts),
             "nonpad_kv_seqlen cannot be combined with past_key");
  }

  void run(Context& ctx) const override {
    const DType type = ctx.input(kQ).dtype();
    const bool needs_double = type == DType::Double || precision_ == DType::Double ||
                              ctx.input(kV).dtype() == DType::Double;
    const DType wide = needs_double ? DType::Double : DType::Float;
    AttentionProblem p = options_;
    p.q = heads_of(ctx, kQ, q_heads_);
    p.k = with_past(ctx, heads_of(ctx, kK, kv_heads_), kPastKey, kPresentKey);
    p.v = with_past(ctx, heads_of(ctx, kV, kv_heads_), kPastValue, kPresentValue);
    check_heads(p.q, p.k, p.v);
    for (Heads* heads : {&p.q, &p.k, &p.v}) heads->tensor = ctx.cast(heads->tensor, wide);
    if (!has_scale_) p.scale = 1 / __builtin_sqrt(std::max<int64_t>(1, p.q.width));
    if (ctx.has_input(kPastKey)) p.first_position = ctx.input(kPastKey).dim(2);
    if (ctx.has_input(kMask)) p.mask = mask_of(ctx, p, wide);
    Scratch<KeySpan> spans(ctx.has_input(kKeyCounts) ? p.k.batch : 0);
    if (ctx.has_input(kKeyCounts)) p.spans = read_spans(ctx.input(kKeyCounts), p, spans.data());

    const Heads& q = p.q;
    p.y = q.tensor.rank() == 4
              ? Heads::of_rank_4(Tensor(wide, {q.batch, q.heads, q.rows, p.v.width}))
              : Heads::of_rank_3(Tensor(wide, {q.batch, q.rows, checked_mul(q.heads, p.v.width)}),
                                 q.heads);
    if (ctx.has_output(kScores))
      p.scores = Heads::of_rank_4(Tensor(wide, {q.batch, q.heads, q.rows, p.k.rows}));
    attend(ctx, p);
    ctx.set_output(kY, ctx.cast(p.y.tensor, type));
    if (ctx.has_output(kScores)) ctx.set_output(kScores, ctx.cast(p.scores.tensor, type));
  }

 private:
  static Heads heads_of(Context& ctx, Input input, int64_t count) {
    const Tensor& tensor = ctx.input(input);
    OL_CHECK(tensor.rank() == ctx.input(kQ).rank(), "Q, K and V must have the same rank");
    if (tensor.rank() != 3) return Heads::of_rank_4(tensor);
    OL_CHECK(count > 0, "inputs of rank 3 need q_num_heads and kv_num_heads");
    return Heads::of_rank_3(tensor, count);
  }

  static Heads with_past(Context& ctx, const Heads& recent, Input past, Output present) {
    if (!ctx.has_input(past) && !ctx.has_output(present)) return recent;
    const Tensor all = append_rows(ctx, ctx.optional_input(past), recent);
    if (ctx.has_output(present)) ctx.set_output(present, all);
    return Heads::of_rank_4(all);
  }

  static Heads mask_of(Context& ctx, const AttentionProblem& p, DType wide) {
    Tensor mask = ctx.input(kMask);
    mask = mask.dtype() == DType::Bool ? mask_of_booleans(ctx, mask, wide, 0, -__builtin_inf())
                                       : ctx.cast(mask, wide);
    if (mask.rank() == 0) mask = strided_copy(ctx, mask, 0, {p.k.rows}, {0});
    OL_CHECK(mask.dim(-1) <= p.k.rows, "attn_mask ", mask.shape(), " is wider than the ", p.k.rows,
             " keys");
    return Heads::broadcast(mask, p.q.batch, p.q.heads, p.q.rows);
  }

  // The queries are the last of each item's keys.
  static KeySpan* read_spans(const Tensor& tensor, const AttentionProblem& p, KeySpan* spans) {
    const Heads& k = p.k;
    OL_CHECK(tensor.size() == k.batch, "nonpad_kv_seqlen ", tensor.shape(),
             " needs a value for each of ", k.batch, " batch items");
    const int64_t* counts = tensor.data<int64_t>();
    for (int64_t b = 0; b < k.batch; ++b) {
      OL_CHECK(counts[b] >= 0 && counts[b] <= k.rows, "nonpad_kv_seqlen ", counts[b],
               " is outside [0, ", k.rows, "]");
      spans[b] = {counts[b], counts[b] - p.q.rows};
    }
    return spans;
  }

  AttentionProblem options_;
  int64_t q_heads_, kv_heads_;
  bool has_scale_;
  DType precision_ = DType::Undefined;
};

OL_REGISTER(with_attention_tuning(KernelDef("Attention", 23)).types(kFloats).create<Attention>());

}  // namespace
}  // namespace onnx_light
