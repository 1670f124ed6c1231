#include "kernels/convolution/conv.h"

#include "kernels/convolution/convolve.h"
#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

class Conv : public Kernel {
 public:
  explicit Conv(Setup& setup)
      : groups_(setup.node().get_int("group", 1)),
        minimum_(setup.node().get_float(kConvMinimum, -__builtin_inff())),
        maximum_(setup.node().get_float(kConvMaximum, __builtin_inff())) {
    const Tensor* w = setup.constant(1);
    if (!w || w->rank() < 3 || w->size() == 0 || groups_ < 1 || w->dim(0) % groups_) return;
    if (is_depthwise(setup, w->shape())) return;
    weights_shape_ = w->shape();
    const int64_t m = w->dim(0) / groups_, k = w->size() / w->dim(0);
    packed_ = Tensor(w->dtype(), {groups_, packed_a_size(m, k)});
    dispatch<float, double>(w->dtype(), [&]<class T>() {
      for (int64_t group = 0; group < groups_; ++group) {
        pack_a<T>({w->data<T>() + group * m * k, k}, m, k,
                  packed_.data<T>() + group * packed_.dim(1));
      }
    });
    setup.drop_constant(1);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const Shape& weights_shape = packed_.defined() ? weights_shape_ : ctx.input(1).shape();
    const ConvShapes shapes(ctx.node(), x.shape(), weights_shape);
    const Tensor *bias = ctx.optional_input(2), *addend = ctx.optional_input(kConvAddend);
    OL_CHECK(!bias || bias->shape() == Shape{weights_shape[0]}, "the bias must have ",
             weights_shape[0], " values, not shape ", bias->shape());
    OL_CHECK(!addend || addend->shape() == shapes.result(), "Conv takes at most 3 inputs");
    Tensor& y = ctx.output_in_place(0, x.dtype(), shapes.result(), {kConvAddend});
    if (y.size() == 0) return;
    dispatch<float, double>(x.dtype(), [&]<class T>() {
      Epilogue<T> epilogue;
      epilogue.row_bias = bias ? bias->data<T>() : nullptr;
      epilogue.addend = addend ? addend->data<T>() : nullptr;
      epilogue.clamps = ctx.node().has(kConvMinimum);
      epilogue.minimum = minimum_, epilogue.maximum = maximum_;
      if (is_depthwise(ctx, weights_shape)) return run_depthwise(ctx, shapes, epilogue, y);
      const int64_t k = weights_shape.product(1, weights_shape.size());
      const auto weights = [&](int64_t group) -> Matrix<T> {
        if (packed_.defined()) return packed_matrix(packed_.data<T>() + group * packed_.dim(1), k);
        return {ctx.input(1).data<T>() + group * shapes.filters * k, k};
      };
      convolve<T>(ctx, shapes, x.data<T>(), weights, epilogue, y.data<T>());
    });
  }

 private:
  // One channel to a group, and too few filters to fill the rows of a register tile.
  bool is_depthwise(const NodeScope& scope, const Shape& weights) const {
    return weights[1] == 1 && weights[0] / groups_ < kStripRows && !scope.has_input(kConvAddend);
  }

  template <class T>
  void run_depthwise(Context& ctx, const ConvShapes& shapes, const Epilogue<T>& epilogue,
                     Tensor& y) const {
    const Staging staging(shapes.window);
    const T* weights = ctx.input(1).data<T>();
    const int64_t filters = y.dim(1), taps = staging.layout().tap_count;
    const auto options = [&](int64_t plane) {
      const int64_t filter = plane % filters;
      const T bias = epilogue.row_bias ? epilogue.row_bias[filter] : 0;
      return SlideOptions<T>{Slide::Weighted, weights + filter * taps, nullptr, bias, minimum_,
                             maximum_};
    };
    share_out(ctx, shapes.batch * groups_, 1.0 * y.size() * taps, [&](int64_t begin, int64_t end) {
      slide_planes<T>(ctx.isa(), staging, ctx.input(0), begin, end, 0, options, y);
    });
  }

  int64_t groups_;
  float minimum_, maximum_;
  Shape weights_shape_;
  Tensor packed_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("Conv", 1))
                .types(DType::Float | DType::Double)
                .widen(kHalves, DType::Float)
                .create<Conv>());

}  // namespace
}  // namespace onnx_light
