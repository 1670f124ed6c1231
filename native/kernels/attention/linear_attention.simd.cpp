// LinearAttention. The columns of a head's state never mix, so a slab of them stays in the L1
// cache through all tokens.
#include "kernels/reduction/lanes.h"

namespace onnx_light {

inline constexpr int64_t kSlabColumns = 32;

// One token's work on a slab: `rows` by kSlabColumns of state.
struct SlabStep {
  float* state;
  int64_t rows, columns;
  const float *key, *value;
  const float* log_decay;  // Null, or one for each row, or one for all.
  bool decays_per_row;
  const float* beta;  // Null without the delta rule.
  float* factors;     // Scratch for `rows` values.
};

OL_SIMD_DECLARE(void update_slab(const SlabStep& step));
OL_SIMD_DECLARE(void read_slab(const SlabStep& step, const float* query, float scale,
                               float* output));

}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

constexpr int kVectors = kSlabColumns / kLanes<float>;

// The sum of the rows, each times weight(i). Even and odd rows are apart, to hide the latency.
template <class Weight>
OL_INLINE void weigh_rows(const SlabStep& s, Weight weight, Floats (&sums)[kVectors]) {
  Floats odd[kVectors] = {};
  const auto add = [&](Floats* into, int64_t i) {
    const float w = weight(i);
    for (int v = 0; v < kVectors; ++v)
      into[v] += load(s.state + i * kSlabColumns + v * kLanes<float>) * w;
  };
  int64_t i = 0;
  for (; i + 2 <= s.rows; i += 2) add(sums, i), add(odd, i + 1);
  if (i < s.rows) add(sums, i);
  for (int v = 0; v < kVectors; ++v) sums[v] += odd[v];
}

}  // namespace

void update_slab(const SlabStep& step) {
  const SlabStep s = step;
  if (s.log_decay && s.decays_per_row) {
    transform(s.log_decay, s.factors, s.rows, [](Floats v) { return exp(v); });
  } else {
    const Floats factor = s.log_decay ? exp(splat(*s.log_decay)) : splat(1.0f);
    for_each_vector<float>(
        s.rows, [&](int64_t i, auto... some) { store_some(s.factors + i, factor, some...); });
  }
  Floats written[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    const int64_t count = at_most(s.columns - v * kLanes<float>, kLanes<float>);
    written[v] = count > 0 ? load_partial(s.value + v * kLanes<float>, count) : Floats{};
  }
  if (s.beta) {
    Floats recalled[kVectors] = {};
    weigh_rows(s, [&](int64_t i) { return s.key[i] * s.factors[i]; }, recalled);
    for (int v = 0; v < kVectors; ++v) written[v] = (written[v] - recalled[v]) * *s.beta;
  }
  for (int64_t i = 0; i < s.rows; ++i) {
    const float factor = s.factors[i], key = s.key[i];
    for (int v = 0; v < kVectors; ++v) {
      float* cell = s.state + i * kSlabColumns + v * kLanes<float>;
      store(cell, load(cell) * factor + written[v] * key);
    }
  }
}

void read_slab(const SlabStep& s, const float* query, float scale, float* output) {
  Floats sums[kVectors] = {};
  weigh_rows(s, [=](int64_t i) { return query[i]; }, sums);
  for (int v = 0; v < kVectors; ++v) {
    const int64_t count = s.columns - v * kLanes<float>;
    if (count > 0) store_partial(output + v * kLanes<float>, sums[v] * scale, count);
  }
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include <algorithm>

#include "kernels/attention/attend.h"

namespace onnx_light {
namespace {

enum Input { kQuery, kKey, kValue, kPast, kDecay, kBeta };

// All in float. `decay`, `beta` and `states` may be undefined.
struct Recurrence {
  Heads q, k, v, decay, beta, y;
  Heads past, present;
  Tensor states;
  float scale;
};

void copy_slab(const float* source, int64_t source_stride, const SlabStep& slab, float* target,
               int64_t target_stride) {
  for (int64_t i = 0; i < slab.rows; ++i)
    std::copy_n(source + i * source_stride, slab.columns, target + i * target_stride);
}

void run_slab(Isa isa, Recurrence& r, int64_t batch, int64_t head, int64_t column) {
  const int64_t rows = r.k.width, width = r.v.width, readers = r.y.heads / r.v.heads;
  Tensor memory = Tensor::zeros(DType::Float, {rows, kSlabColumns + 1});
  SlabStep s{};
  s.state = memory.data<float>(), s.factors = s.state + rows * kSlabColumns;
  s.rows = rows, s.columns = std::min(kSlabColumns, width - column),
  s.decays_per_row = r.decay.width > 1;
  if (r.past.tensor.defined())
    copy_slab(r.past.at<float>(batch, head, 0) + column, width, s, s.state, kSlabColumns);
  for (int64_t t = 0; t < r.q.rows; ++t) {
    s.key = r.k.at<float>(batch, head / (r.v.heads / r.k.heads), t);
    s.value = r.v.at<float>(batch, head, t) + column;
    if (r.decay.tensor.defined()) s.log_decay = r.decay.at<float>(batch, head, t);
    if (r.beta.tensor.defined()) s.beta = r.beta.at<float>(batch, r.beta.heads > 1 ? head : 0, t);
    OL_SIMD(isa, update_slab)(s);
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      OL_SIMD(isa, read_slab)(s, r.q.at<float>(batch, reader / (r.y.heads / r.q.heads), t), r.scale,
                              r.y.at<float>(batch, reader, t) + column);
    }
    if (!r.states.defined()) continue;
    const int64_t snapshot = (batch * r.q.rows + t) * r.v.heads + head;
    copy_slab(s.state, kSlabColumns, s, r.states.raw<float>() + snapshot * rows * width + column,
              width);
  }
  copy_slab(s.state, kSlabColumns, s, r.present.at<float>(batch, head, 0) + column, width);
}

class LinearAttention : public Kernel {
 public:
  explicit LinearAttention(Setup& setup)
      : q_heads_(setup.node().get_int("q_num_heads")),
        k_heads_(setup.node().get_int("kv_num_heads")),
        v_heads_(setup.node().get_int("v_num_heads", 0)),
        scale_(setup.node().get_float("scale", 0)) {
    if (setup.node().get_int("state_window", 0)) unsupported("the attribute state_window");
    // There kv_num_heads counts the value heads, which may share query and key heads.
    if (!setup.node().domain.empty() && q_heads_ < k_heads_)
      v_heads_ = k_heads_, k_heads_ = q_heads_;
    OL_CHECK(k_heads_ > 0 && q_heads_ > 0 && q_heads_ % k_heads_ == 0,
             "q_num_heads must be a positive multiple of kv_num_heads");
    OL_CHECK(v_heads_ == 0 || (v_heads_ > 0 && q_heads_ == k_heads_ && v_heads_ % k_heads_ == 0),
             "v_num_heads must be a multiple of kv_num_heads, and needs q_num_heads equal to that");
    if (v_heads_ == 0) v_heads_ = k_heads_;
    const int rule =
        setup.node().get_choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    OL_CHECK(setup.has_input(kDecay) == (rule < 2),
             "decay must be given for the gated rules, and only for them");
    OL_CHECK(setup.has_input(kBeta) == (rule % 2 == 0),
             "beta must be given for the delta rules, and only for them");
  }

  void run(Context& ctx) const override {
    Recurrence r = read_inputs(ctx);
    const int64_t batch = r.q.batch, slabs = ceil_div(r.v.width, kSlabColumns),
                  y_heads = std::max(q_heads_, v_heads_);
    r.y = Heads::of_rank_3(Tensor(DType::Float, {batch, r.q.rows, checked_mul(y_heads, r.v.width)}),
                           y_heads);
    r.present = Heads::of_rank_4(Tensor(DType::Float, {batch, v_heads_, r.k.width, r.v.width}));
    OL_CHECK(!ctx.has_input(kPast) || r.past.shape() == r.present.shape(),
             "past_state must have the shape ", r.present.shape());
    if (ctx.has_output(2))
      r.states = Tensor(DType::Float, {batch, r.q.rows, v_heads_, r.k.width, r.v.width});
    ctx.parallel_for(batch * v_heads_ * slabs, (r.q.rows + 1) * r.k.width * kSlabColumns,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i)
                         run_slab(ctx.isa(), r, i / slabs / v_heads_, i / slabs % v_heads_,
                                  i % slabs * kSlabColumns);
                     });
    const DType state_type = ctx.input(ctx.has_input(kPast) ? kPast : kQuery).dtype();
    ctx.set_output(0, ctx.cast(r.y.tensor, ctx.key_type()));
    ctx.set_output(1, ctx.cast(r.present.tensor, state_type));
    if (ctx.has_output(2)) ctx.set_output(2, ctx.cast(r.states, state_type));
  }

 private:
  Recurrence read_inputs(Context& ctx) const {
    const auto floats = [&](Input input) { return ctx.cast(ctx.input(input), DType::Float); };
    const auto tokens = [&](Input input, int64_t count) {
      const Heads heads = Heads::of_rank_3(floats(input), count);
      OL_CHECK(heads.batch == ctx.input(kQuery).dim(0) && heads.rows == ctx.input(kQuery).dim(1),
               "input ", static_cast<int>(input), " must have the query's batch size and length");
      return heads;
    };
    Recurrence r;
    r.q = tokens(kQuery, q_heads_), r.v = tokens(kValue, v_heads_);
    const bool has_key_per_value =
        !ctx.node().domain.empty() && ctx.input(kKey).dim(-1) == v_heads_ * r.q.width;
    r.k = tokens(kKey, has_key_per_value ? v_heads_ : k_heads_);
    OL_CHECK(r.q.width == r.k.width && r.k.width > 0 && r.v.width > 0,
             "query and key heads must have one size, and no head may be empty");
    if (ctx.has_input(kPast)) r.past = Heads::of_rank_4(floats(kPast));
    if (ctx.has_input(kDecay)) {
      r.decay = tokens(kDecay, v_heads_);
      OL_CHECK(r.decay.width == 1 || r.decay.width == r.k.width,
               "decay needs a value for each head, or for each element of its key");
    }
    if (ctx.has_input(kBeta)) {
      r.beta = tokens(kBeta, ctx.input(kBeta).dim(-1) == 1 ? 1 : v_heads_);
      OL_CHECK(r.beta.width == 1, "beta needs a value for each head, or one for all");
    }
    r.scale = scale_ != 0 ? scale_ : 1 / __builtin_sqrt(r.k.width);
    return r;
  }

  int64_t q_heads_, k_heads_, v_heads_;
  float scale_;
};

KernelDef definition(int opset) {
  return KernelDef("LinearAttention", opset)
      .types(kHalves | DType::Float)
      .parallel()
      .create<LinearAttention>();
}

OL_REGISTER(definition(27));
OL_REGISTER(definition(1).domain("com.microsoft"));

}  // namespace
}  // namespace onnx_light
#endif
