#include "kernels/attention/fused_attention.h"

#include "core/strided.h"
#include "graph/inference.h"
#include "kernels/attention/attend.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

using namespace fused_attention;

Shape permuted(const Shape& values, const Shape& axes) {
  Shape result;
  for (int64_t axis : axes) result.push_back(values[axis]);
  return result;
}

Heads along_axes(const Tensor& tensor, const Shape& axes) {
  const Shape s = permuted(tensor.shape(), axes);
  const Shape strides = permuted(contiguous_strides(tensor.shape()), axes);
  return {tensor, s[0], s[1], s[2], s[3], strides[0], strides[1], strides[2]};
}

void stretch(int64_t& size, int64_t& stride, int64_t wanted) {
  if (size != wanted) size = wanted, stride = 0;
}

class FusedAttention : public Kernel {
 public:
  explicit FusedAttention(Setup& setup) {
    const Node& node = setup.node();
    for (int i : {kQ, kK, kV}) axes_[i] = node.get_ints(kAxes[i]);
    permutation_ = node.get_ints(kPermutation), head_counts_ = node.get_ints(kHeadCounts);
    result_axes_ = permutation_;
    for (int64_t i = 0; i < 4; ++i) result_axes_[permutation_[i]] = i;
    repeats_ = node.get_int(kRepeats, 1);
    options_.scale = node.get_float(kScale), options_.softcap = node.get_float(kSoftcap, 0);
    options_.replacing = node.get_float(kReplacing, __builtin_nanf(""));
    options_.drops_nan_weights = node.get_int(kDropsNan, 0);
  }

  void run(Context& ctx) const override {
    AttentionProblem p = options_;
    p.q = operand(ctx, kQ), p.k = operand(ctx, kK), p.v = operand(ctx, kV);
    Heads &q = p.q, &k = p.k, &v = p.v;
    Shape scores =
        broadcast_shapes({q.batch, q.heads, q.rows, 1}, {k.batch, k.heads * repeats_, 1, k.rows});
    if (ctx.has_input(kMask)) scores = broadcast_shapes(scores, ctx.input(kMask).shape());
    scores = broadcast_shapes(scores, {v.batch, v.heads * repeats_, 1, 1});
    OL_CHECK(q.width == k.width && scores[3] == v.rows, "Q ", q.shape(), ", K ", k.shape(),
             " and V ", v.shape(), " cannot be multiplied");
    const int64_t kv_heads = k.heads == 1 && v.heads == 1 ? 1 : scores[1] / repeats_;
    for (Heads* x : {&q, &k, &v}) {
      stretch(x->batch, x->batch_stride, scores[0]);
      stretch(x->heads, x->head_stride, x == &q ? scores[1] : kv_heads);
      stretch(x->rows, x->row_stride, scores[x == &q ? 2 : 3]);
    }
    if (ctx.has_input(kMask)) {
      const Tensor mask = ctx.cast(ctx.input(kMask), DType::Float);
      const Tensor whole_rows = broadcast_to(ctx, mask, broadcast_shapes(mask.shape(), {k.rows}));
      p.mask = Heads::broadcast(whole_rows, q.batch, q.heads, q.rows);
    }
    // Softmax gives NaN for a row of -infinity.
    if (!p.drops_nan_weights && k.rows > 0) p.blind_result = __builtin_nan("");
    const Shape shape = permuted({q.batch, q.heads, q.rows, v.width}, permutation_);
    p.y = along_axes(ctx.output(0, DType::Float, shape), result_axes_);
    attend(ctx, p);
  }

 private:
  Heads operand(Context& ctx, Input input) const {
    const Tensor& x = ctx.input(head_counts_.empty() ? input : kQ);
    OL_CHECK(x.rank() == 4 && x.dtype() == DType::Float,
             "Q, K and V must have rank 4 and one type");
    if (axes_[input][3] != 3) return Heads::of_rank_4(transpose(ctx, x, axes_[input]));
    Heads heads = along_axes(x, axes_[input]);
    if (head_counts_.empty()) return heads;
    for (int i = 0; i < input; ++i) heads.first += head_counts_[i] * heads.head_stride;
    heads.heads = head_counts_[input];
    return heads;
  }

  AttentionProblem options_;
  Shape axes_[3], permutation_, result_axes_, head_counts_;
  int64_t repeats_;
};

void infer_result(Inference& f) {
  f.set_type(0, f.type(kQ));
  const Shape& counts = f.node.get_ints(kHeadCounts);
  Shape shape;
  for (int i : {kQ, kK, kV}) {
    const Shape& stored = f.shape(counts.empty() ? i : kQ);
    if (stored.size() != 4) return;
    Shape x = permuted(stored, f.node.get_ints(kAxes[i]));
    if (!counts.empty()) x[1] = counts[i];
    if (const int64_t repeats = f.node.get_int(kRepeats, 1); i != kQ && repeats > 1) {
      x[1] = x[1] < 0 ? -1 : x[1] * repeats;
    }
    shape = f.broadcast(shape, {x[0], x[1], i == kQ ? x[2] : 1, i == kV ? x[3] : 1});
  }
  if (f.has_input(kMask) && !f.shape(kMask).empty()) {
    Shape mask = f.shape(kMask);
    mask.back() = 1;
    shape = f.broadcast(shape, mask);
  }
  f.set_shape(0, permuted(shape, f.node.get_ints(kPermutation)));
}

OL_INFER(kInternalDomain, "Attention", infer_result);
OL_REGISTER(with_attention_tuning(KernelDef("Attention", 1))
                .domain(kInternalDomain)
                .tuned_as("Attention")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .create<FusedAttention>());

}  // namespace
}  // namespace onnx_light
