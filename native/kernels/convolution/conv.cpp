// The Conv operator: it prepares constant weights, and chooses a method for each shape.
#include "kernels/convolution/conv.h"

#include "kernels/convolution/methods.h"
#include "kernels/convolution/staging.h"
#include "kernels/elementwise/map.h"

namespace onnx_light {

namespace {

// Small planes are staged together, so that they are read long after their stores have finished.
constexpr int64_t kDepthwiseElements = 2048;

void activate(Context& ctx, const Activation& activation, Tensor& y) {
  ctx.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    activation.apply(y.data<float>() + begin, end - begin);
  });
}

class Conv : public Kernel {
 public:
  explicit Conv(Setup& setup)
      : groups_(setup.node().get_int("group", 1)),
        activation_(setup.node().domain.empty() ? Activation() : Activation::of(setup)) {
    const Tensor* w = setup.constant(1);
    if (!w || w->rank() < 3 || w->size() == 0 || groups_ < 1 || w->dim(0) % groups_) return;
    if (is_depthwise(setup, w->shape())) return;
    if (expects_winograd(setup, *w)) {
      transformed_ = winograd_weights(setup.isa(), *w, groups_);
      return;
    }
    pack(*w);
    setup.drop_constant(1);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const Shape& weights_shape = packed_.defined() ? weights_shape_ : ctx.input(1).shape();
    const ConvShapes shapes(ctx.node(), x.shape(), weights_shape);
    const Tensor* bias = ctx.optional_input(2);
    OL_CHECK(!bias || bias->shape() == Shape{weights_shape[0]}, "the bias must have ",
             weights_shape[0], " values, not shape ", bias->shape());
    const bool tries_winograd = x.dtype() == DType::Float && !packed_.defined() &&
                                suits_winograd(shapes, transformed_.defined());
    const bool adds_later = broadcasts(ctx, shapes);
    Tensor& y = tries_winograd || adds_later
                    ? ctx.output(0, x.dtype(), shapes.result())
                    : ctx.output_in_place(0, x.dtype(), shapes.result(), {kConvAddend});
    if (y.size() > 0 && !(tries_winograd && run_winograd(ctx, shapes, y))) {
      dispatch<float, double>(x.dtype(), [&]<class T>() {
        if (is_depthwise(ctx, weights_shape)) return run_depthwise<T>(ctx, shapes, y);
        run_products<T>(ctx, shapes, y);
      });
    }
    if (adds_later) return finish_by_broadcasting(ctx, y, activation_);
    if (activation_ && !activation_.clamps) activate(ctx, activation_, y);
  }

 private:
  static bool broadcasts(const Context& ctx, const ConvShapes& shapes) {
    return ctx.has_input(kConvAddend) && ctx.input(kConvAddend).shape() != shapes.result();
  }

  // One channel to a group, and too few filters to fill the rows of a register tile.
  bool is_depthwise(const NodeScope& scope, const Shape& weights) const {
    return groups_ > 1 && weights[1] == 1 && weights[0] / groups_ < kStripRows &&
           !scope.has_input(kConvAddend);
  }

  bool expects_winograd(const Setup& setup, const Tensor& w) const {
    if (w.dtype() != DType::Float || w.rank() != 4) return false;
    constexpr int64_t kUsualSide = 32;
    Shape x{1, w.dim(1) * groups_, kUsualSide, kUsualSide};
    const StaticType& known = setup.input_type(0);
    for (int64_t axis = 0; known.has_shape && known.shape.size() == 4 && axis < 4; ++axis) {
      if (known.shape[axis] >= 0) x[axis] = known.shape[axis];
    }
    try {
      return suits_winograd(ConvShapes(setup.node(), x, w.shape()), true);
    } catch (const Error&) {
      return false;  // A run reports it, with the real shapes.
    }
  }

  void pack(const Tensor& w) {
    weights_shape_ = w.shape();
    const int64_t m = w.dim(0) / groups_, k = w.size() / w.dim(0);
    packed_ = Tensor(w.dtype(), {groups_, packed_a_size(m, k)});
    dispatch<float, double>(w.dtype(), [&]<class T>() {
      for (int64_t group = 0; group < groups_; ++group) {
        pack_a<T>({w.data<T>() + group * m * k, k}, m, k,
                  packed_.data<T>() + group * packed_.dim(1));
      }
    });
  }

  template <class T>
  Epilogue<T> epilogue(const Context& ctx, const ConvShapes& shapes) const {
    Epilogue<T> e;
    if (ctx.has_input(2)) e.row_bias = ctx.input(2).data<T>();
    if (broadcasts(ctx, shapes)) return e;
    if (ctx.has_input(kConvAddend)) e.addend = ctx.input(kConvAddend).data<T>();
    e.clamps = activation_.clamps;
    e.minimum = activation_.minimum, e.maximum = activation_.maximum;
    return e;
  }

  FloatConvolution problem(const Context& ctx, const ConvShapes& shapes, Tensor& y) const {
    return {shapes, ctx.input(0).data<float>(), epilogue<float>(ctx, shapes), y.data<float>()};
  }

  bool run_winograd(Context& ctx, const ConvShapes& shapes, Tensor& y) const {
    const Tensor weights =
        transformed_.defined() ? transformed_ : winograd_weights(ctx.isa(), ctx.input(1), groups_);
    return convolve_by_winograd(ctx, problem(ctx, shapes, y), weights);
  }

  template <class T>
  void run_products(Context& ctx, const ConvShapes& shapes, Tensor& y) const {
    const int64_t k = shapes.channels * shapes.window.kernel.product();
    const auto weights = [&](int64_t group) -> Matrix<T> {
      if (packed_.defined()) return packed_matrix(packed_.data<T>() + group * packed_.dim(1), k);
      return {ctx.input(1).data<T>() + group * shapes.filters * k, k};
    };
    if constexpr (std::is_same_v<T, float>) {
      if (suits_direct(ctx.isa(), shapes)) {
        return convolve_directly(ctx, problem(ctx, shapes, y), weights);
      }
    }
    convolve<T>(ctx, shapes, ctx.input(0).data<T>(), weights, epilogue<T>(ctx, shapes),
                y.data<T>());
  }

  // Each plane is staged, and filtered while it is in the cache.
  template <class T>
  void run_depthwise(Context& ctx, const ConvShapes& shapes, Tensor& y) const {
    const Staging staging(shapes.window);
    const StagedLayout& layout = staging.layout();
    const Readable<T> x{ctx.input(0).data<T>(), ctx.input(0).size()};
    const T *weights = ctx.input(1).data<T>(), *bias = epilogue<T>(ctx, shapes).row_bias;
    T* output = y.data<T>();
    const int64_t filters = y.dim(1), taps = layout.tap_count,
                  size = shapes.window.output.product();
    const int64_t at_once = ceil_div(kDepthwiseElements, layout.plane_size);
    share_out(ctx, shapes.batch * groups_, 1.0 * y.size() * taps, [&](int64_t begin, int64_t end) {
      // Zeroed, because lanes past a row's end compute on whatever is there; subnormals are slow.
      Tensor memory = Tensor::zeros(dtype_of<T>, {staged_size(layout, at_once)});
      T* staged = memory.data<T>();
      int64_t made = begin * shapes.filters, f = made % filters;
      for (int64_t plane = begin, slot = 0; plane < end;
           ++plane, slot = slot + 1 < at_once ? slot + 1 : 0) {
        if (slot == 0) {
          OL_SIMD(ctx.isa(), stage_planes<T>)(layout, x, plane, std::min(at_once, end - plane),
                                              staged);
        }
        for (int64_t i = 0; i < shapes.filters; ++i, ++made, f = f + 1 < filters ? f + 1 : 0) {
          OL_SIMD(ctx.isa(), filter_plane<T>)(
              layout, staged + slot * layout.plane_size,
              {weights + f * taps, bias ? bias[f] : 0, activation_.minimum, activation_.maximum},
              output + made * size);
        }
      }
    });
  }

  int64_t groups_;
  Activation activation_;
  // Constant weights are either packed, or kept and also transformed for Winograd's method.
  Shape weights_shape_;
  Tensor packed_, transformed_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("Conv", 1))
                .types(DType::Float | DType::Double)
                .widen(kHalves, DType::Float)
                .create<Conv>());
OL_REGISTER(with_gemm_tuning(KernelDef("FusedConv", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .create<Conv>());
OL_REGISTER(with_gemm_tuning(KernelDef("Conv", 1))
                .domain(kInternalDomain)
                .tuned_as("Conv")
                .types(DType::Float)
                .create<Conv>());

}  // namespace

void finish_by_broadcasting(Context& ctx, const Tensor& sums, const Activation& activation) {
  OL_CHECK(ctx.node().domain == kInternalDomain, "the fourth input must have the result's shape ",
           sums.shape());
  Tensor y = broadcast_sum(ctx, sums, ctx.input(kConvAddend));
  if (activation) activate(ctx, activation, y);
  ctx.set_output(0, y);
}

}  // namespace onnx_light
