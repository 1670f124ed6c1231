// MaxPool, AveragePool and LpPool.
#include <cmath>

#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

// Elements that the windows read in all, from which a second thread pays.
constexpr int64_t kMinimumReads = 131072;

Window pool_window(const Context& ctx) {
  OL_CHECK(ctx.node().has("kernel_shape"), "the attribute 'kernel_shape' is required");
  return Window::sliding(ctx.node(), spatial_shape(ctx.input(0).shape()),
                         ctx.node().get_ints("kernel_shape"));
}

Tensor& pooled_output(Context& ctx, const Window& window, int index, DType type) {
  const Tensor& x = ctx.input(0);
  return ctx.output(index, type, with_batch(x.dim(0), x.dim(1), window.output));
}

int64_t reads_per_plane(const Window& window) {
  return checked_mul(window.output.product(), window.kernel.product());
}

template <class T>
void pool(Context& ctx, const Window& window, const Tensor& x, const SlideOptions<T>& options,
          Tensor& y) {
  const Staging staging(window);
  const T padding = options.kind == Slide::Maximum ? -INFINITY : 0;
  ctx.parallel_for(x.dim(0) * x.dim(1), reads_per_plane(window), [&](int64_t begin, int64_t end) {
    slide_planes<T>(
        ctx.isa(), staging, x, begin, end, padding, [&](int64_t) { return options; }, y);
  });
}

// The position in its plane of the first tap that gave each maximum.
template <class T>
void locate_maxima(Context& ctx, const Window& w, const Tensor& y, Tensor& indices) {
  const Tensor& x = ctx.input(0);
  const int64_t input_size = w.input.product(), output_size = w.output.product();
  const Shape pitches = contiguous_strides(w.input);
  Shape reported = pitches;
  if (ctx.node().get_int("storage_order", 0)) {
    for (int64_t axis = 0; axis < w.rank(); ++axis) reported[axis] = w.input.product(0, axis);
  }
  ctx.parallel_for(x.dim(0) * x.dim(1), reads_per_plane(w), [&](int64_t begin, int64_t end) {
    const T *in = x.data<T>(), *maxima = y.data<T>();
    int64_t* out = indices.data<int64_t>();
    Shape at = Shape::filled(w.rank(), 0), tap = at;
    for (int64_t i = begin * output_size; i < end * output_size;
         ++i, advance(at, w.output, w.rank())) {
      const int64_t plane = i / output_size * input_size;
      out[i] = -1;
      do {
        int64_t offset = plane, index = plane, axis = 0;
        for (; axis < w.rank() && out[i] < 0; ++axis) {
          const int64_t position =
              at[axis] * w.strides[axis] + tap[axis] * w.dilations[axis] - w.pads_before[axis];
          if (position < 0 || position >= w.input[axis]) break;
          offset += position * pitches[axis], index += position * reported[axis];
        }
        if (axis == w.rank() && (in[offset] == maxima[i] || std::isnan(in[offset]))) out[i] = index;
      } while (advance(tap, w.kernel, w.rank()));
    }
  });
}

void run_max_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  Tensor* indices = ctx.has_output(1) ? &pooled_output(ctx, window, 1, DType::Int64) : nullptr;
  if (y.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    pool<T>(ctx, window, x, {Slide::Maximum}, y);
    if (indices) locate_maxima<T>(ctx, window, y, *indices);
  });
}

// How many taps of the window at `index` fall on the input along `axis`.
int64_t taps_inside(const Window& w, int64_t axis, int64_t index) {
  const int64_t start = index * w.strides[axis] - w.pads_before[axis];
  const auto below = [&](int64_t bound) {
    return bound <= start ? 0
                          : std::min(w.kernel[axis], ceil_div(bound - start, w.dilations[axis]));
  };
  return below(w.input[axis]) - below(0);
}

// One over the number of elements in each window. What ceil_mode adds counts as padding, as in
// ONNX's reference and node cases; onnxruntime leaves it out.
template <class T>
void fill_reciprocal_counts(const Window& w, bool counts_padding, T* scales) {
  scales[0] = 1;
  for (int64_t axis = w.rank() - 1, done = 1; axis >= 0; done *= w.output[axis--]) {
    for (int64_t index = w.output[axis] - 1; index >= 0; --index) {
      const T factor = T{1} / (counts_padding ? w.kernel[axis] : taps_inside(w, axis, index));
      for (int64_t i = 0; i < done; ++i) scales[index * done + i] = scales[i] * factor;
    }
  }
}

void run_average_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  if (y.size() == 0) return;
  Tensor scales = Tensor::zeros(x.dtype(), {window.output.product() + kStagingSlack});
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    fill_reciprocal_counts(window, ctx.node().get_int("count_include_pad", 0), scales.data<T>());
    pool<T>(ctx, window, x, {Slide::Sum, nullptr, scales.data<T>()}, y);
  });
}

// target = |source| ^ exponent, with the usual exponents spared the general power.
template <class T>
void raise(Context& ctx, const Tensor& source, double exponent, Tensor& target) {
  const T* in = source.data<T>();
  T* out = target.data<T>();
  ctx.parallel_for(source.size(), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T x = std::abs(in[i]);
      out[i] = exponent == 2     ? x * x
               : exponent == 0.5 ? std::sqrt(x)
               : exponent == 1   ? x
                                 : std::pow(x, exponent);
    }
  });
}

void run_lp_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const int64_t p = ctx.node().get_int("p", 2);
  OL_CHECK(p >= 1, "p must be positive, not ", p);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  if (y.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    Tensor powers(x.dtype(), x.shape()), ones(x.dtype(), {window.kernel.product()});
    std::fill_n(ones.data<T>(), ones.size(), T{1});
    raise<T>(ctx, x, p, powers);
    pool<T>(ctx, window, powers, {Slide::Weighted, ones.data<T>()}, y);
    raise<T>(ctx, y, 1.0 / p, y);
  });
}

KernelDef pooling(const char* name, int opset, TypeSet widened = kHalves) {
  return KernelDef(name, opset)
      .types(DType::Float | DType::Double)
      .widen(widened, DType::Float)
      .parallel(kMinimumReads);
}

OL_REGISTER(pooling("MaxPool", 1, kHalves | DType::Int8 | DType::UInt8).run(run_max_pool));
OL_REGISTER(pooling("AveragePool", 1).run(run_average_pool));
OL_REGISTER(pooling("LpPool", 2).run(run_lp_pool));

}  // namespace
}  // namespace onnx_light
