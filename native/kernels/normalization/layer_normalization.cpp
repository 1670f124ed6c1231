// LayerNormalization, and RMSNormalization under its two names. They compute in at least float,
// whatever `stash_type`.
#include "core/kernel.h"
#include "core/streaming.h"
#include "core/strided.h"
#include "kernels/normalization/standardize_loops.h"
#include "kernels/reduction/axis_split.h"

namespace onnx_light {
namespace {

// A scale or a bias in the working type: one row if all rows share it, and otherwise all of them.
Tensor expand_weights(const Context& ctx, const Tensor& weights, const Tensor& x, int64_t axis) {
  const int64_t leading = std::max<int64_t>(0, weights.rank() - (x.rank() - axis));
  Shape shape = x.shape();
  if (weights.rank() <= x.rank() && weights.shape().product(0, leading) == 1) {
    for (int64_t i = 0; i < axis; ++i) shape[i] = 1;
  }
  return broadcast_to(ctx, ctx.cast(weights, x.dtype()), shape);
}

struct Normalized {
  Tensor y, mean, inverse_deviation;
};

Normalized normalize(Context& ctx, const Tensor& x, bool subtract_mean) {
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", -1), x.rank());
  const AxisSplit rows = AxisSplit::from(x.shape(), axis);
  const Tensor scale = expand_weights(ctx, ctx.input(1), x, axis);
  const Tensor bias = ctx.has_input(2) ? expand_weights(ctx, ctx.input(2), x, axis) : Tensor();
  Normalized result = {ctx.output_in_place(0, x.dtype(), x.shape()), {}, {}};
  if (ctx.has_output(1) || ctx.has_output(2)) {
    Shape shape = x.shape().slice(0, axis);
    shape.resize(x.rank(), 1);
    result.mean = Tensor(x.dtype(), shape);
    result.inverse_deviation = Tensor(x.dtype(), shape);
  } else if (x.size() == 0) {
    return result;
  }
  const bool streams = result.y.raw() != x.raw() && rows.length * x.item_size() % 64 == 0 &&
                       pays_to_stream(2 * x.bytes(), ctx.threads());
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const auto weights = [&](const Tensor& values) -> typename Layers<T>::Weights {
      return {values.raw<T>(), values.size() > rows.length ? rows.length : 0};
    };
    const Layers<T> layers = {.x = x.raw<T>(),
                              .y = result.y.raw<T>(),
                              .length = rows.length,
                              .scale = weights(scale),
                              .bias = weights(bias),
                              .epsilon = ctx.node().get_float("epsilon", 1e-5f),
                              .subtract_mean = subtract_mean,
                              .streams = streams,
                              .means = result.mean.raw<T>(),
                              .inverse_deviations = result.inverse_deviation.raw<T>()};
    ctx.parallel_for(rows.outer, rows.length, [&](int64_t begin, int64_t end) {
      standardize_loops<T>(ctx.isa()).layers(layers, begin, end);
    });
  });
  return result;
}

// Holding a copy of an input that needs no cast would keep the output from taking its memory.
Normalized normalize_input(Context& ctx, bool subtract_mean) {
  const Tensor& x = ctx.input(0);
  if (kHalves.contains(x.dtype())) return normalize(ctx, ctx.cast(x, DType::Float), subtract_mean);
  return normalize(ctx, x, subtract_mean);
}

void layer_normalization(Context& ctx) {
  const Normalized result = normalize_input(ctx, true);
  const DType stash_type = to_dtype(ctx.node().get_int("stash_type", 1));
  ctx.set_output(0, ctx.cast(result.y, ctx.key_type()));
  if (ctx.has_output(1)) ctx.set_output(1, ctx.cast(result.mean, stash_type));
  if (ctx.has_output(2)) ctx.set_output(2, ctx.cast(result.inverse_deviation, stash_type));
}

void rms_normalization(Context& ctx) {
  const DType type = ctx.input(1).dtype();
  const Normalized result = normalize_input(ctx, false);
  ctx.set_output(0, ctx.cast(result.y, type));
  if (!ctx.has_output(1)) return;
  const DType stash_type = to_dtype(ctx.node().get_int("stash_type", 1));
  ctx.set_output(1, ctx.cast(result.inverse_deviation, stash_type));
}

// onnxruntime's optimiser writes it into models of any opset.
OL_REGISTER(
    KernelDef("LayerNormalization", 1).types(kFloats).parallel(32768).run(layer_normalization));
OL_REGISTER(
    KernelDef("RMSNormalization", 23).types(kFloats).parallel(32768).run(rms_normalization));
OL_REGISTER(KernelDef("SimplifiedLayerNormalization", 1)
                .types(kFloats)
                .parallel(32768)
                .run(rms_normalization));

}  // namespace
}  // namespace onnx_light
