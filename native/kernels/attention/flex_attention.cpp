// FlexAttention. Its subgraphs see all scores at once, so only a node without them is fused.
#include "kernels/attention/attend.h"
#include "kernels/linalg/gemm.h"
#include "kernels/normalization/softmax.h"

namespace onnx_light {
namespace {

// c = alpha * a b, head by head, where consecutive heads of `a` share one of `b`.
void multiply_heads(Context& ctx, const Heads& a, const Heads& b, bool transposed, double alpha,
                    const Heads& c) {
  if (c.tensor.size() == 0) return;
  dispatch<float, double>(a.tensor.dtype(), [&]<class T>() {
    const auto locate = [&](Product<T>& p) {
      const int64_t batch = p.item / b.heads, head = p.item % b.heads, group = a.heads / b.heads;
      p.a = {a.at<T>(batch, head * group, 0), a.row_stride};
      p.b = {b.at<T>(batch, head, 0), b.row_stride};
      if (transposed) p.b = p.b.transposed();
      p.c = c.at<T>(batch, head * group, 0);
    };
    gemm_batch<T>(ctx, b.batch * b.heads,
                  {.m = a.heads / b.heads * a.rows,
                   .n = c.width,
                   .k = a.width,
                   .c_stride = c.width,
                   .epilogue = {.alpha = static_cast<T>(alpha)}},
                  locate);
  });
}

void modify(Context& ctx, const char* attribute, DType precision, Heads& scores) {
  if (!ctx.node().has(attribute)) return;
  const DType wide = scores.tensor.dtype();
  std::vector<Value> inputs(1), outputs;
  inputs[0] = ctx.cast(Tensor(std::move(scores.tensor)), precision);
  ctx.call(ctx.subgraph(attribute), inputs, outputs);
  OL_CHECK(outputs.size() == 1 && outputs[0].tensor().shape() == scores.shape(), attribute,
           " must give one tensor of the shape ", scores.shape());
  scores.tensor = ctx.cast(outputs[0].tensor(), wide);
}

void attend_in_stages(Context& ctx, const AttentionProblem& p, DType precision) {
  Heads scores =
      Heads::of_rank_4(Tensor(p.y.tensor.dtype(), {p.q.batch, p.q.heads, p.q.rows, p.k.rows}));
  multiply_heads(ctx, p.q, p.k, true, p.scale, scores);
  modify(ctx, "score_mod", precision, scores);
  if (!scores.tensor.is_exclusive()) scores.tensor = scores.tensor.clone();
  if (scores.tensor.size() > 0)
    softmax(ctx, scores.tensor, AxisSplit::at(scores.shape(), -1), scores.tensor);
  modify(ctx, "prob_mod", precision, scores);
  multiply_heads(ctx, scores, p.v, false, 1, p.y);
}

void run_flex_attention(Context& ctx) {
  const Node& node = ctx.node();
  const DType type = ctx.input(0).dtype(), usual = type == DType::Double ? type : DType::Float;
  const DType precision = to_dtype(node.get_int("softmax_precision", static_cast<int>(usual)));
  OL_CHECK(kFloats.contains(precision), "softmax_precision must be a float type, not ", precision);
  const DType wide = precision == DType::Double ? precision : usual;
  const auto heads = [&](int input) { return Heads::of_rank_4(ctx.cast(ctx.input(input), wide)); };
  AttentionProblem p;
  p.q = heads(0), p.k = heads(1), p.v = heads(2);
  check_heads(p.q, p.k, p.v);
  p.scale = node.has("scale") ? node.get_float("scale")
                              : 1 / __builtin_sqrt(std::max<int64_t>(1, p.q.width));
  p.y = Heads::of_rank_4(Tensor(wide, {p.q.batch, p.q.heads, p.q.rows, p.v.width}));
  node.has("score_mod") || node.has("prob_mod") ? attend_in_stages(ctx, p, precision)
                                                : attend(ctx, p);
  ctx.set_output(0, ctx.cast(p.y.tensor, type));
}

OL_REGISTER(with_attention_tuning(KernelDef("FlexAttention", 1, 1))
                .domain("ai.onnx.preview")
                .types(kFloats)
                .run(run_flex_attention));

}  // namespace
}  // namespace onnx_light
