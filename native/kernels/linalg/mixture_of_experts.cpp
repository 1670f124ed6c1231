// com.microsoft's MoE: each token goes through the two-layer networks that score it highest.
#include <algorithm>

#include "kernels/elementwise/activation.h"
#include "kernels/linalg/operands.h"
#include "kernels/normalization/softmax.h"

namespace onnx_light {
namespace {

enum Input { kX, kRouter, kFirstWeights, kFirstBias, kSecondWeights, kSecondBias, kThirdWeights };
enum Function { kRelu, kGelu, kSilu, kIdentity, kSwiglu };

struct Assignment {
  int64_t expert, token;
  float weight;
};

class MixtureOfExperts : public Kernel {
 public:
  explicit MixtureOfExperts(Setup& setup)
      : first_(setup, kFirstWeights, true), second_(setup, kSecondWeights, true) {
    const Node& node = setup.node();
    chosen_ = node.get_int("k", 1), normalizes_ = node.get_int("normalize_routing_weights", 0) == 1;
    const int function =
        node.get_choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
    is_gated_ = function == kSwiglu;
    if (setup.has_input(kThirdWeights) || node.get_int("use_sparse_mixer", 0) ||
        node.get_int("swiglu_limit_after_activation", 0) ||
        (is_gated_ && node.get_int("swiglu_fusion", 0) != 1)) {
      unsupported(
          "fc3, the sparse mixer, and any swiglu but the interleaved one with its limit first");
    }
    constexpr const char* kNames[] = {"Relu", "FastGelu", "Swish", nullptr, "Swish"};
    const float alpha = is_gated_ ? node.get_float("activation_alpha", 1) : 1;
    if (function != kIdentity) activation_ = Activation(setup.isa(), kNames[function], {alpha});
    beta_ = node.get_float("activation_beta", 0),
    limit_ = node.get_float("swiglu_limit", __builtin_inff());
  }

  void run(Context& ctx) const override {
    const Tensor &x = ctx.input(kX), &router = ctx.input(kRouter);
    const int64_t hidden = x.dim(-1), tokens = x.shape().product(0, x.rank() - 1);
    const Shape &first = first_.shape(ctx), &second = second_.shape(ctx);
    OL_CHECK(second.size() == 3 && second[1] == hidden &&
                 first == (Shape{second[0], second[2] * (is_gated_ ? 2 : 1), hidden}),
             "the experts' weights ", first, " and ", second, " do not fit the input ", x.shape());
    const int64_t experts = first[0], wide = first[1], inner = second[2];
    OL_CHECK(router.shape() == (Shape{tokens, experts}), "router_probs must have the shape ",
             Shape{tokens, experts}, ", not ", router.shape());
    OL_CHECK(chosen_ > 0 && chosen_ <= experts, "k is ", chosen_, ", for ", experts, " experts");
    const int64_t count = checked_mul(tokens, chosen_);
    Scratch<Assignment> assignments(count);
    route(ctx, router, assignments.data());

    Tensor y = Tensor::zeros(DType::Float, x.shape());
    Scratch<float> rows(x.size()), middle(checked_mul(tokens, wide));
    for (const Assignment *begin = assignments.data(), *end = begin + count; begin < end;) {
      const int64_t expert = begin->expert;
      const int64_t m =
          std::find_if(begin, end, [&](const Assignment& a) { return a.expert != expert; }) - begin;
      const auto layer = [&](const Weights& weights, Input bias, Matrix<float> a, int64_t k,
                             int64_t n, float* c) {
        Product<float> p{.m = m,
                         .n = n,
                         .k = k,
                         .a = a,
                         .b = weights.matrix<float>(ctx, expert, k, n),
                         .c = c,
                         .c_stride = n};
        if (const Tensor* values = ctx.optional_input(bias)) {
          OL_CHECK(values->shape() == (Shape{experts, n}), "the experts' bias must have the shape ",
                   Shape{experts, n}, ", not ", values->shape());
          p.epilogue.column_bias = values->data<float>() + expert * n;
        }
        gemm(ctx, p, GemmTuning::of(ctx));
      };
      for (int64_t i = 0; i < m; ++i) {
        std::copy_n(x.data<float>() + begin[i].token * hidden, hidden, rows.data() + i * hidden);
      }
      layer(first_, kFirstBias, {rows.data(), hidden}, hidden, wide, middle.data());
      activate(middle.data(), m * inner);
      layer(second_, kSecondBias, {middle.data(), inner}, inner, hidden, rows.data());
      for (int64_t i = 0; i < m; ++i) {
        float* target = y.raw<float>() + begin[i].token * hidden;
        for (int64_t j = 0; j < hidden; ++j) target[j] += begin[i].weight * rows[i * hidden + j];
      }
      begin += m;
    }
    ctx.set_output(0, y);
  }

 private:
  // Fills `assignments`, in the order of the experts.
  void route(Context& ctx, const Tensor& router, Assignment* assignments) const {
    const int64_t tokens = router.dim(0), experts = router.dim(1);
    Tensor shares(DType::Float, router.shape());
    softmax(ctx, router, AxisSplit::at(router.shape(), 1), shares);
    for (int64_t token = 0; token < tokens; ++token) {
      float* share = shares.raw<float>() + token * experts;
      Assignment* own = assignments + token * chosen_;
      float total = 0;
      for (int64_t i = 0; i < chosen_; ++i) {
        // Of equal shares, the last; a share that is taken becomes negative.
        int64_t best = -1;
        for (int64_t e = 0; e < experts; ++e) {
          if (!(share[e] < 0) && (best < 0 || share[e] >= share[best])) best = e;
        }
        own[i] = {best, token, share[best]};
        total += share[best], share[best] = -1;
      }
      for (int64_t i = 0; i < chosen_ && normalizes_; ++i) own[i].weight /= total;
    }
    std::sort(assignments, assignments + tokens * chosen_,
              [](const Assignment& a, const Assignment& b) {
                return a.expert != b.expert ? a.expert < b.expert : a.token < b.token;
              });
  }

  // Leaves `count` values, from as many pairs of a gate and a value if it is gated.
  void activate(float* values, int64_t count) const {
    if (!is_gated_) return activation_ ? activation_.apply(values, count) : void();
    Scratch<float> gates(count);
    for (int64_t i = 0; i < count; ++i) gates[i] = std::min(values[2 * i], limit_);
    activation_.apply(gates.data(), count);
    for (int64_t i = 0; i < count; ++i) {
      values[i] = gates[i] * (std::min(std::max(values[2 * i + 1], -limit_), limit_) + beta_);
    }
  }

  Weights first_, second_;
  Activation activation_;
  int64_t chosen_;
  bool normalizes_, is_gated_;
  float beta_, limit_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("MoE", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .create<MixtureOfExperts>());

}  // namespace
}  // namespace onnx_light
