// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is that of a LogSoftmax.
#include "core/kernel.h"
#include "kernels/normalization/softmax.h"

namespace onnx_light {
namespace {

enum Reduction { kMean, kSum, kNone };

// Samples are summed in pieces of a fixed size, so that the threads do not change the result.
constexpr int64_t kPiece = 2048;

struct Totals {
  double loss = 0, weight = 0;
};

template <class T>
struct Samples {
  AxisSplit classes;
  const T *log_probabilities, *weights;  // No weights means 1 for each class.
  const int64_t* labels;
  bool has_ignored_label;
  int64_t ignored_label;
  T* losses;  // Null if only the totals are wanted.

  Totals score(int64_t begin, int64_t end) const {
    Totals totals;
    const int64_t inner = classes.inner, slab_size = classes.length * inner;
    int64_t column = begin % inner, slab = begin / inner * slab_size;
    for (int64_t sample = begin; sample < end; ++sample) {
      const int64_t label = labels[sample];
      T loss = 0;
      if (!has_ignored_label || label != ignored_label) {
        OL_CHECK(label >= 0 && label < classes.length, "label ", label, " is not one of the ",
                 classes.length, " classes");
        const T weight = weights ? weights[label] : 1;
        loss = -log_probabilities[slab + label * inner + column] * weight;
        totals.loss += loss;
        totals.weight += weight;
      }
      if (losses) losses[sample] = loss;
      if (++column == inner) column = 0, slab += slab_size;
    }
    return totals;
  }
};

// Checks that the three inputs agree.
AxisSplit class_lines(const Context& ctx) {
  const Tensor &x = ctx.input(0), &labels = ctx.input(1);
  OL_CHECK(x.rank() >= 2, "the input needs a batch and a class axis, but has shape ", x.shape());
  Shape samples = x.shape();
  samples.erase(1);
  OL_CHECK(labels.shape() == samples, "the labels must have shape ", samples, ", not ",
           labels.shape());
  const Tensor* weights = ctx.optional_input(2);
  OL_CHECK(!weights || weights->shape() == Shape{x.dim(1)}, "the weights must have shape [",
           x.dim(1), "], not ", weights->shape());
  return AxisSplit::at(x.shape(), 1);
}

template <class T>
void compute_loss(Context& ctx, const Tensor& log_probabilities, AxisSplit classes) {
  const Node& node = ctx.node();
  const int reduction = node.get_choice("reduction", {"mean", "sum", "none"});
  const Tensor labels = ctx.cast(ctx.input(1), DType::Int64);
  Tensor& y = ctx.output(0, dtype_of<T>, reduction == kNone ? labels.shape() : Shape());
  const Samples<T> samples = {.classes = classes,
                              .log_probabilities = log_probabilities.raw<T>(),
                              .weights = ctx.has_input(2) ? ctx.input(2).data<T>() : nullptr,
                              .labels = labels.data<int64_t>(),
                              .has_ignored_label = node.has("ignore_index"),
                              .ignored_label = node.get_int("ignore_index", 0),
                              .losses = reduction == kNone ? y.raw<T>() : nullptr};
  const int64_t pieces = ceil_div(labels.size(), kPiece);
  Scratch<Totals> totals(pieces);
  ctx.parallel_for(pieces, std::min(kPiece, labels.size()), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      totals[i] = samples.score(i * kPiece, std::min((i + 1) * kPiece, labels.size()));
    }
  });
  if (reduction == kNone) return;
  Totals all;
  for (int64_t i = 0; i < pieces; ++i) all.loss += totals[i].loss, all.weight += totals[i].weight;
  *y.raw<T>() = reduction == kMean ? all.loss / all.weight : all.loss;
}

void set_loss(Context& ctx, const Tensor& log_probabilities, AxisSplit classes) {
  dispatch<float, double>(log_probabilities.dtype(),
                          [&]<class T>() { compute_loss<T>(ctx, log_probabilities, classes); });
}

void negative_log_likelihood(Context& ctx) { set_loss(ctx, ctx.input(0), class_lines(ctx)); }

void softmax_cross_entropy(Context& ctx) {
  const Tensor& scores = ctx.input(0);
  const AxisSplit classes = class_lines(ctx);
  Tensor log_probabilities(scores.dtype(), scores.shape());
  log_softmax(ctx, scores, classes, log_probabilities);
  set_loss(ctx, log_probabilities, classes);
  if (ctx.has_output(1)) ctx.set_output(1, log_probabilities);
}

KernelDef definition(const char* op_type) {
  return KernelDef(op_type, 12).types(kFloats).widen(kHalves, DType::Float).parallel(16384);
}

OL_REGISTER(definition("NegativeLogLikelihoodLoss").run(negative_log_likelihood));
OL_REGISTER(definition("SoftmaxCrossEntropyLoss").run(softmax_cross_entropy));

}  // namespace
}  // namespace onnx_light
