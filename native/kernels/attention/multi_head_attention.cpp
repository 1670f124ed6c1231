// com.microsoft's MultiHeadAttention, and DecoderMaskedMultiHeadAttention, its form for one query.
#include <algorithm>

#include "kernels/attention/packed_attention.h"
#include "kernels/elementwise/map.h"

namespace onnx_light {

namespace {

enum Output { kY, kPresentKey, kPresentValue, kScores };

// The two operators order their inputs differently. Q, K and V come first.
struct Inputs {
  int bias, padding, attention_bias, past_key, past_value, past_length, beams;
};
constexpr Inputs kUsualInputs{3, 4, 5, 6, 7, 8, 9}, kDecoderInputs{10, 3, 4, 5, 6, 7, 9};

class MultiHeadAttention : public Kernel {
 public:
  explicit MultiHeadAttention(Setup& setup)
      : core_(setup.node()),
        in_(setup.node().op_type == "MultiHeadAttention" ? kUsualInputs : kDecoderInputs) {
    OL_CHECK(setup.has_input(1) == setup.has_input(2), "key and value must be given together");
    OL_CHECK(setup.has_input(in_.past_key) == setup.has_input(in_.past_value),
             "past_key and past_value must be given together");
    if (!setup.has_input(1)) unsupported("packed Q, K and V, which onnxruntime has only on GPUs");
  }

  void run(Context& ctx) const override {
    AttentionProblem p;
    read_heads(ctx, p);
    OL_CHECK(p.q.rows == 1 || ctx.node().op_type == "MultiHeadAttention",
             "it takes one query for each batch item, not ", p.q.rows);
    if (ctx.has_input(in_.past_key)) {
      p.first_position = ctx.has_input(in_.past_length)
                             ? ctx.input(in_.past_length).to_int()
                             : Heads::of_rank_4(ctx.input(in_.past_key)).rows;
    }
    p.k = with_past(ctx, p.k, in_.past_key, kPresentKey, p.first_position);
    p.v = with_past(ctx, p.v, in_.past_value, kPresentValue, p.first_position);
    if (ctx.has_output(kScores)) {
      p.stage = ScoreStage::Masked;
      p.scores = Heads::of_rank_4(
          ctx.output(kScores, DType::Float, {p.q.batch, p.q.heads, p.q.rows, p.k.rows}));
    }
    ctx.set_output(kY, core_.attend(ctx, p, ctx.optional_input(in_.padding),
                                    ctx.optional_input(in_.attention_bias)));
  }

 private:
  // Keys and values that are already split into heads have had their bias.
  void read_heads(Context& ctx, AttentionProblem& p) const {
    const Tensor* bias = ctx.optional_input(in_.bias);
    int64_t used = 0;
    Heads* targets[] = {&p.q, &p.k, &p.v};
    for (int i = 0; i < 3; ++i) {
      const Tensor& x = ctx.input(i);
      OL_CHECK(x.dtype() == DType::Float, "Q, K and V must have one type");
      const bool is_split = i > 0 && x.rank() == 4;
      Heads& heads = *targets[i] =
          is_split ? Heads::of_rank_4(x) : Heads::of_rank_3(x, core_.heads());
      OL_CHECK(heads.heads == core_.heads(), "input ", i, " has ", heads.heads, " heads, not ",
               core_.heads());
      const int64_t size = checked_mul(heads.heads, heads.width);
      if (bias && !is_split && used + size <= bias->size()) {
        heads.tensor = broadcast_sum(ctx, x, ctx.cast(bias->view(used, {size}), DType::Float));
      }
      used += size;
    }
    OL_CHECK(!bias || bias->shape() == Shape{used}, "the bias must have ", used,
             " values, not the shape ", bias->shape());
  }

  Heads with_past(Context& ctx, const Heads& recent, int past, Output present,
                  int64_t length) const {
    if (!ctx.has_input(past) && !ctx.has_output(present)) return recent;
    const bool has_room = ctx.has_input(past) && ctx.has_input(in_.past_length);
    const Tensor all = has_room ? written_into(ctx, ctx.input(past), length, recent)
                                : append_rows(ctx, ctx.optional_input(past), recent);
    if (ctx.has_output(present)) ctx.set_output(present, all);
    Heads heads = Heads::of_rank_4(all);
    if (!has_room) return heads;
    heads.rows = length + recent.rows;
    return ctx.has_input(in_.beams) ? along_beams(ctx.input(in_.beams), heads, length) : heads;
  }

  // A copy of a cache that has room for the rows.
  static Tensor written_into(Context& ctx, const Tensor& past, int64_t length,
                             const Heads& recent) {
    const Heads all = Heads::of_rank_4(ctx.cast(past, DType::Float).clone());
    OL_CHECK(all.batch == recent.batch && all.heads == recent.heads && all.width == recent.width &&
                 length >= 0 && length <= all.rows - recent.rows,
             "a cache of shape ", past.shape(), " has no room for ", recent.shape(), " after ",
             length, " positions");
    for (int64_t i = 0; i < all.batch * all.heads * recent.rows; ++i) {
      const int64_t row = i % recent.rows, head = i / recent.rows % all.heads;
      const int64_t b = i / recent.rows / all.heads;
      std::copy_n(recent.at<float>(b, head, row), all.width, all.at<float>(b, head, length + row));
    }
    return all.tensor;
  }

  // In a beam search, each of the first `length` rows is that of the beam which made it.
  static Heads along_beams(const Tensor& sources, const Heads& all, int64_t length) {
    OL_CHECK(sources.rank() == 3 && sources.shape().product(0, 2) == all.batch &&
                 sources.dim(2) >= length,
             "cache_indirection ", sources.shape(), " does not fit ", all.batch, " beams of ",
             length, " positions");
    const int64_t beams = sources.dim(1);
    if (beams == 1) return all;
    const Heads result = Heads::of_rank_4(Tensor(DType::Float, all.shape()));
    for (int64_t b = 0; b < all.batch; ++b) {
      for (int64_t row = 0; row < all.rows; ++row) {
        const int64_t beam =
            row < length ? sources.data<int32_t>()[b * sources.dim(2) + row] : b % beams;
        OL_CHECK(beam >= 0 && beam < beams, "cache_indirection names beam ", beam, " of ", beams);
        for (int64_t head = 0; head < all.heads; ++head) {
          std::copy_n(all.at<float>(b - b % beams + beam, head, row), all.width,
                      result.at<float>(b, head, row));
        }
      }
    }
    return result;
  }

  MaskedAttention core_;
  Inputs in_;
};

KernelDef definition(KernelDef tuned) {
  return tuned.domain("com.microsoft")
      .types(DType::Float)
      .widen(kHalves, DType::Float)
      .create<MultiHeadAttention>();
}

OL_REGISTER(definition(with_attention_tuning(KernelDef("MultiHeadAttention", 1))));
OL_REGISTER(definition(KernelDef("DecoderMaskedMultiHeadAttention", 1).parallel(16384)));

}  // namespace
}  // namespace onnx_light
