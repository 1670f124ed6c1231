// com.microsoft's GroupQueryAttention: causal attention over a cache, with rotary embedding.
#include <algorithm>

#include "kernels/attention/kv_cache.h"
#include "kernels/attention/packed_attention.h"
#include "kernels/attention/rotary.h"

namespace onnx_light {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths
};
enum Output { kY, kPresentKey, kPresentValue, kScores };

class GroupQueryAttention : public Kernel {
 public:
  explicit GroupQueryAttention(Setup& setup) {
    const Node& node = setup.node();
    heads_ = node.get_int("num_heads"), kv_heads_ = node.get_int("kv_num_heads");
    OL_CHECK(heads_ > 0 && kv_heads_ > 0 && heads_ % kv_heads_ == 0 && heads_ <= INT32_MAX,
             "num_heads must be a positive multiple of kv_num_heads");
    options_.scale = node.get_float("scale", 0), options_.softcap = node.get_float("softcap", 0);
    window_ = node.get_int("local_window_size", -1);
    OL_CHECK(window_ == -1 || window_ > 0, "local_window_size must be positive or -1, not ",
             window_);
    const bool is_causal = node.get_int("causal", 1);
    OL_CHECK(is_causal || window_ < 0, "local_window_size needs causal attention");
    options_.left = window_ > 0 ? window_ - 1 : -1, options_.right = is_causal ? 0 : -1;
    slides_ = node.get_int("sliding_window_cache", 0);
    OL_CHECK(!slides_ || (window_ > 0 && setup.has_input(kPastKey)),
             "sliding_window_cache needs local_window_size and a past");
    rotates_ = node.get_int("do_rotary", 0), interleaves_ = node.get_int("rotary_interleaved", 0);
    is_smooth_ = node.get_int("smooth_softmax", 0) == 1;
    const int64_t shown = node.get_int("qk_output", 0);
    OL_CHECK(setup.has_output(kScores) ? shown == 1 || shown == 2 : shown == 0,
             "qk_output must be 1 or 2 with a fourth output, and 0 without");
    options_.stage = shown == 1 ? ScoreStage::Masked : ScoreStage::Probabilities;
    options_.hidden_score = 0;
    const bool is_quantised =
        node.get_choice("k_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"}) |
        node.get_choice("v_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    bits_ = is_quantised ? node.get_int("kv_cache_bit_width", 0) : 0;
    OL_CHECK(!is_quantised || bits_ == 4 || bits_ == 8, "kv_cache_bit_width must be 4 or 8, not ",
             bits_);
    OL_CHECK(setup.has_input(kKey) == setup.has_input(kValue),
             "key and value must be given together");
    OL_CHECK(setup.has_input(kPastKey) == setup.has_input(kPastValue),
             "past_key and past_value must be given together");
    if (setup.has_input(kQueryNorm) || setup.has_input(kKeyNorm)) {
      unsupported("q_norm_weight and k_norm_weight, which onnxruntime has only on GPUs");
    }
  }

  void run(Context& ctx) const override {
    AttentionProblem p = options_;
    read_heads(ctx, p);
    const int64_t total = ctx.input(kTotalLength).to_int(), batch = p.q.batch;
    const int64_t past_rows =
        ctx.has_input(kPastKey) ? Heads::of_rank_4(ctx.input(kPastKey)).rows : 0;
    OL_CHECK(total > 0 && (slides_ || total >= p.q.rows), "total_sequence_length is ", total,
             ", for ", p.q.rows, " queries");
    OL_CHECK(!slides_ || past_rows >= window_, "a cache of ", past_rows,
             " positions cannot hold a window of ", window_);
    const int64_t capacity = slides_ ? past_rows : std::max(total, past_rows);
    Scratch<KeySpan> spans(batch);
    Scratch<CacheStep> steps(batch);
    locate(ctx, p, total, capacity, spans.data(), steps.data());
    p.spans = spans.data();
    if (rotates_) rotate_heads(ctx, p, total);

    const KvCache keys(ctx.optional_input(kPastKey), p.k, format(ctx, kKeyScale), steps.data(),
                       capacity);
    const KvCache values(ctx.optional_input(kPastValue), p.v, format(ctx, kValueScale),
                         steps.data(), capacity);
    p.k = keys.readable(), p.v = values.readable();
    p.k.rows = p.v.rows = std::min(p.k.rows, total);  // Padding may have been cached beyond it.
    ctx.parallel_for(2 * batch * kv_heads_, capacity * p.k.width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        (i % 2 ? values : keys).fill(ctx.isa(), i / 2 / kv_heads_, i / 2 % kv_heads_);
      }
    });

    if (ctx.has_input(kBias)) {
      const Tensor& bias = ctx.input(kBias);
      p.mask =
          Heads::broadcast(checked_attention_bias(ctx, bias, p.q, std::max(total, bias.dim(-1))),
                           batch, heads_, p.q.rows);
    }
    const Tensor sinks = sinks_of(ctx);
    p.sinks = sinks.raw<float>();
    p.y = Heads::of_rank_3(Tensor(DType::Float, {batch, p.q.rows, heads_ * p.q.width}), heads_);
    if (ctx.has_output(kScores)) {
      if (slides_) unsupported("qk_output with sliding_window_cache");
      p.scores = Heads::of_rank_4(Tensor::zeros(DType::Float, {batch, heads_, p.q.rows, total}));
    }
    attend(ctx, p);
    ctx.set_output(kY, ctx.cast(p.y.tensor, ctx.key_type()));
    if (ctx.has_output(kPresentKey)) ctx.set_output(kPresentKey, keys.present());
    if (ctx.has_output(kPresentValue)) ctx.set_output(kPresentValue, values.present());
    if (ctx.has_output(kScores)) ctx.set_output(kScores, ctx.cast(p.scores.tensor, ctx.key_type()));
  }

 private:
  void read_heads(Context& ctx, AttentionProblem& p) const {
    const auto split = [&](Input input, int64_t heads) {
      return Heads::of_rank_3(ctx.cast(ctx.input(input), DType::Float), heads);
    };
    if (ctx.has_input(kKey)) {
      p.q = split(kQuery, heads_), p.k = split(kKey, kv_heads_), p.v = split(kValue, kv_heads_);
    } else {
      const Heads all = split(kQuery, heads_ + 2 * kv_heads_);
      p.q = Heads::of_columns(all.tensor, 0, heads_, all.width);
      p.k = Heads::of_columns(all.tensor, heads_ * all.width, kv_heads_, all.width);
      p.v = Heads::of_columns(all.tensor, (heads_ + kv_heads_) * all.width, kv_heads_, all.width);
    }
    check_heads(p.q, p.k, p.v);
    // A layer that shares another's cache brings no keys.
    OL_CHECK(p.v.width == p.k.width && (p.k.rows == p.q.rows || p.k.rows == 0), "the query ",
             p.q.shape(), " and the value ", p.v.shape(), " must agree in length and head size");
    if (p.scale == 0) p.scale = 1 / __builtin_sqrt(std::max<int64_t>(1, p.q.width));
  }

  // How many of the first `length` positions a sliding cache has dropped.
  int64_t dropped(int64_t length, int64_t capacity) const {
    return slides_ && length > capacity ? round_up(length - capacity, capacity - window_ + 1) : 0;
  }

  void locate(Context& ctx, const AttentionProblem& p, int64_t total, int64_t capacity,
              KeySpan* spans, CacheStep* steps) const {
    const auto per_item = [&](Input input, const char* name) {
      const Tensor& tensor = ctx.input(input);
      OL_CHECK(tensor.size() == p.q.batch, name, " ", tensor.shape(), " needs a value for each of ",
               p.q.batch, " batch items");
      return tensor.data<int32_t>();
    };
    const int32_t* last = per_item(kLastPositions, "seqlens_k");
    const int32_t* lengths =
        ctx.has_input(kQueryLengths) ? per_item(kQueryLengths, "query_seqlens") : nullptr;
    for (int64_t b = 0; b < p.q.batch; ++b) {
      const int64_t length = int64_t{last[b]} + 1, most = std::min(p.q.rows, length);
      OL_CHECK(length > 0 && length <= total, "seqlens_k is ", last[b],
               ", outside [0, total_sequence_length), which is ", total);
      const int64_t queries = lengths ? lengths[b] : most;
      OL_CHECK(queries >= 0 && queries <= most, "query_seqlens is ", queries, ", outside [0, ",
               most, "]");
      const int64_t before = p.k.rows ? length - queries : length,
                    first = dropped(before, capacity);
      // Padding is cached too, where there is room.
      const int64_t added = std::min(p.k.rows, slides_ ? queries : capacity - before);
      steps[b] = {before - first, added, dropped(length, capacity) - first};
      spans[b] = {length - first, length - queries - first, length - first - 1, first};
    }
  }

  void rotate_heads(Context& ctx, AttentionProblem& p, int64_t total) const {
    const Shape tokens{p.q.batch, p.q.rows};
    Rotation r{ctx.input(kCosines), ctx.input(kSines), Tensor(DType::Int64, tokens),
               ctx.input(kCosines).dim(1), interleaves_};
    const Tensor* given = ctx.optional_input(kPositions);
    OL_CHECK(
        !given || (given->rank() == 2 && given->dim(0) == p.q.batch && given->dim(1) >= p.q.rows),
        "position_ids must have the shape ", tokens, ", not ", given->shape());
    for (int64_t b = 0; b < p.q.batch; ++b) {
      const KeySpan& span = p.spans[b];
      for (int64_t i = 0; i < p.q.rows; ++i) {
        const int64_t own = std::min(span.first_mask_column + span.first_position + i, total - 1);
        r.rows.raw<int64_t>()[b * p.q.rows + i] =
            given ? given->data<int64_t>()[b * given->dim(1) + i] : own;
      }
    }
    for (Heads* x : {&p.q, &p.k}) {
      if (x->rows == 0) continue;
      const Heads y = Heads::of_rank_3(
          Tensor(DType::Float, {x->batch, x->rows, x->heads * x->width}), x->heads);
      rotate(ctx, *x, r, y);
      *x = y;
    }
  }

  CacheFormat format(Context& ctx, Input scale) const {
    if (!bits_) return {ctx.key_type()};
    return {bits_ == 8 ? DType::Int8 : DType::UInt8, bits_, ctx.optional_input(scale)};
  }

  Tensor sinks_of(Context& ctx) const {
    if (!ctx.has_input(kSinks))
      return is_smooth_ ? Tensor::zeros(DType::Float, {heads_}) : Tensor();
    OL_CHECK(ctx.input(kSinks).shape() == Shape{heads_}, "head_sink must have ", heads_,
             " values, not the shape ", ctx.input(kSinks).shape());
    return ctx.cast(ctx.input(kSinks), DType::Float);
  }

  AttentionProblem options_;
  int64_t heads_, kv_heads_, window_, bits_;
  bool slides_, rotates_, interleaves_, is_smooth_;
};

OL_REGISTER(with_attention_tuning(KernelDef("GroupQueryAttention", 1))
                .domain("com.microsoft")
                .types(kHalves | DType::Float)
                .create<GroupQueryAttention>());

}  // namespace
}  // namespace onnx_light
