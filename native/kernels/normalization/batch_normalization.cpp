// BatchNormalization, for inference and for training.
#include "core/kernel.h"
#include "kernels/normalization/standardize.h"
#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

enum Input { kX, kScale, kBias, kMean, kVariance };

DType working_type(DType type) { return type == DType::Double ? type : DType::Float; }

class BatchNormalization : public Kernel {
 public:
  explicit BatchNormalization(Setup& setup)
      : epsilon_(setup.node().get_float("epsilon", 1e-5f)),
        momentum_(setup.node().get_float("momentum", 0.9f)),
        is_spatial_(setup.node().get_int("spatial", 1)) {
    bool has_statistics = false;
    for (int i = 1; i < setup.output_count(); ++i) has_statistics |= setup.has_output(i);
    is_training_ = setup.opset() < 14 ? has_statistics : setup.node().get_int("training_mode", 0);
    OL_CHECK(is_training_ || !has_statistics, "only training_mode=1 has more than one output");

    const Tensor *scale = setup.constant(kScale), *bias = setup.constant(kBias);
    const Tensor *mean = setup.constant(kMean), *variance = setup.constant(kVariance);
    if (!is_training_ && scale && bias && mean && variance && kFloats.contains(setup.key_type())) {
      constant_ = rescaling(setup, *scale, *bias, {*mean, *variance});
    }
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(kX);
    OL_CHECK(x.rank() >= 1, "the input needs a batch axis, but is a scalar");
    const Shape axes = shared_axes(x.rank());
    Shape shape = x.shape();
    for (int64_t axis : axes) shape[axis] = 1;
    for (int index : {kScale, kBias, kMean, kVariance}) {
      OL_CHECK(ctx.input(index).size() == shape.product(), "input ", index, " must have ",
               shape.product(), " elements, but has shape ", ctx.input(index).shape());
    }
    if (constant_.factor.defined()) return apply(ctx, constant_, shape);
    const Statistics used = is_training_ ? measure_statistics(ctx, x, axes)
                                         : Statistics{ctx.input(kMean), ctx.input(kVariance)};
    apply(ctx, rescaling(ctx, ctx.input(kScale), ctx.input(kBias), used), shape);
    if (!is_training_) return;
    report(ctx, used.mean, kMean, 1, 3);
    report(ctx, used.variance, kVariance, 2, 4);
  }

 private:
  // The axes along which one mean and one variance serve.
  Shape shared_axes(int64_t rank) const {
    Shape axes = is_spatial_ ? axis_range(2, rank) : Shape();
    axes.push_back(0);
    return axes;
  }

  Rescaling rescaling(const NodeScope& scope, const Tensor& scale, const Tensor& bias,
                      const Statistics& statistics) const {
    OL_CHECK(scale.size() == statistics.variance.size(), "the scale has shape ", scale.shape(),
             ", but the variance ", statistics.variance.shape());
    const DType type = working_type(scope.key_type());
    const Tensor gain = scope.cast(scale, type), variance = scope.cast(statistics.variance, type);
    Tensor factor(type, scale.shape());
    dispatch<float, double>(type, [&]<class T>() {
      for (int64_t i = 0; i < factor.size(); ++i) {
        factor.raw<T>()[i] = gain.raw<T>()[i] / __builtin_sqrt(variance.raw<T>()[i] + T(epsilon_));
      }
    });
    return {scope.cast(statistics.mean, type), factor, scope.cast(bias, type)};
  }

  static void apply(Context& ctx, const Rescaling& by, const Shape& shape) {
    const Tensor& x = ctx.input(kX);
    rescale(ctx, x, by, shape, ctx.output_in_place(0, x.dtype(), x.shape()));
  }

  // The running average of one statistic and, before opset 14, the batch's own.
  void report(Context& ctx, const Tensor& batch, Input input, int running_output,
              int saved_output) const {
    const Tensor& previous = ctx.input(input);
    if (ctx.has_output(running_output)) {
      const Tensor current = ctx.cast(batch, DType::Double);
      Tensor running = ctx.cast(previous, DType::Double).clone();
      for (int64_t i = 0; i < running.size(); ++i) {
        double& value = running.raw<double>()[i];
        value = value * momentum_ + current.raw<double>()[i] * (1 - momentum_);
      }
      ctx.set_output(running_output, ctx.cast(running, previous.dtype()));
    }
    if (ctx.has_output(saved_output))
      ctx.set_output(saved_output, batch.reshaped(previous.shape()));
  }

  double epsilon_, momentum_;
  bool is_spatial_, is_training_;
  Rescaling constant_;
};

OL_REGISTER(KernelDef("BatchNormalization", 7)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel()
                .create<BatchNormalization>());

}  // namespace
}  // namespace onnx_light
