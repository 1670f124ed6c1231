// GroupNormalization, and InstanceNormalization, in which each channel is a group.
#include "core/kernel.h"
#include "kernels/normalization/standardize_loops.h"

namespace onnx_light {
namespace {

int64_t channel_count(const Tensor& x) {
  OL_CHECK(x.rank() >= 2, "the input needs a batch and a channel axis, but has shape ", x.shape());
  return x.dim(1);
}

// `weights` is the length of the scale and the bias: one for each channel, or for each group.
void normalize_groups(Context& ctx, int64_t groups, int64_t weights) {
  const Tensor &x = ctx.input(0), &scale = ctx.input(1), &bias = ctx.input(2);
  OL_CHECK(scale.size() == weights && bias.size() == weights, "the scale and the bias must have ",
           weights, " elements, but have shapes ", scale.shape(), " and ", bias.shape());
  Tensor& y = ctx.output_in_place(0, x.dtype(), x.shape());
  if (x.size() == 0) return;
  const double epsilon = ctx.node().get_float("epsilon", 1e-5f);
  const int64_t group_size = x.size() / (x.dim(0) * groups);
  const int64_t parts = weights / groups, part_size = group_size / parts;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const StandardizeLoops<T> loops = standardize_loops<T>(ctx.isa());
    const T *gain = scale.data<T>(), *offset = bias.data<T>();
    ctx.parallel_for(x.dim(0) * groups, group_size, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        const Moments moments = loops.moments(x.raw<T>() + group * group_size, group_size);
        const double inverse_deviation = 1 / __builtin_sqrt(moments.variance() + epsilon);
        for (int64_t part = 0; part < parts; ++part) {
          const int64_t at = group * group_size + part * part_size;
          const int64_t weight = group % groups * parts + part;
          loops.rescale(x.raw<T>() + at, y.raw<T>() + at, part_size, moments.mean,
                        gain[weight] * inverse_deviation, offset[weight]);
        }
      }
    });
  });
}

void instance_normalization(Context& ctx) {
  const int64_t channels = channel_count(ctx.input(0));
  normalize_groups(ctx, channels, channels);
}

void group_normalization(Context& ctx) {
  const int64_t channels = channel_count(ctx.input(0)), groups = ctx.node().get_int("num_groups");
  OL_CHECK(groups > 0 && channels % groups == 0, "num_groups is ", groups,
           ", which does not divide the ", channels, " channels");
  normalize_groups(ctx, groups, ctx.opset() < 21 ? groups : channels);
}

KernelDef definition(const char* op_type, int first_opset) {
  return KernelDef(op_type, first_opset)
      .types(kFloats)
      .widen(kHalves, DType::Float)
      .parallel(32768);
}

OL_REGISTER(definition("InstanceNormalization", 6).run(instance_normalization));
OL_REGISTER(definition("GroupNormalization", 18).run(group_normalization));

}  // namespace
}  // namespace onnx_light
