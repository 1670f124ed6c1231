// ConvTranspose and Col2Im, which both add patches back into an image.
#include "simd/vec.h"

namespace onnx_light {

OL_SIMD_DECLARE(template <class T>
                void add_spaced(const T* source, int64_t count, T* target, int64_t step));

namespace OL_ISA {

// Half of `v`, from lane `First` on, with a zero after each.
template <int First, class V, int... Lanes>
OL_INLINE V spread(V v, LaneList<Lanes...>) {
  return __builtin_shufflevector(v, V{}, (Lanes % 2 ? kLanesOf<V> : First + Lanes / 2)...);
}

}  // namespace OL_ISA

template <class T>
void OL_ISA::add_spaced(const T* source, int64_t count, T* target, int64_t step) {
  int64_t i = 0;
  for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>)
    store(target + i, load(target + i) + load(source + i));
  // The last element is left to the plain loop, because the one after it may not exist.
  for (; step == 2 && i + kLanes<T> < count; i += kLanes<T>) {
    const Vec<T> v = load(source + i);
    T *low = target + 2 * i, *high = low + kLanes<T>;
    store(low, load(low) + spread<0>(v, CountUp<kLanes<T>>()));
    store(high, load(high) + spread<kLanes<T> / 2>(v, CountUp<kLanes<T>>()));
  }
  for (; i < count; ++i) target[i * step] += source[i];
}

template void OL_ISA::add_spaced(const float*, int64_t, float*, int64_t);
template void OL_ISA::add_spaced(const double*, int64_t, double*, int64_t);
template void OL_ISA::add_spaced(const int64_t*, int64_t, int64_t*, int64_t);

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/convolution/convolve.h"

namespace onnx_light {
namespace {

// `patches` has a row for each tap and a column for each of the window's outputs.
template <class T>
void add_patches(Isa isa, const Window& w, const T* patches, T* plane) {
  const int64_t last = w.rank() - 1, width = w.output[last], stride = w.strides[last];
  Shape tap = Shape::filled(w.rank(), 0), row = tap;
  do {
    const int64_t shift = tap[last] * w.dilations[last] - w.pads_before[last];
    const int64_t begin = shift < 0 ? ceil_div(-shift, stride) : 0;
    const int64_t end =
        std::min(width, ceil_div(std::max<int64_t>(0, w.input[last] - shift), stride));
    do {
      int64_t offset = 0, axis = 0;
      for (; axis < last; ++axis) {
        const int64_t at =
            row[axis] * w.strides[axis] + tap[axis] * w.dilations[axis] - w.pads_before[axis];
        if (at < 0 || at >= w.input[axis]) break;
        offset = (offset + at) * w.input[axis + 1];
      }
      if (axis == last && begin < end) {
        OL_SIMD(isa, add_spaced<T>)(patches + begin, end - begin,
                                    plane + (offset + shift + begin * stride), stride);
      }
      patches += width;
    } while (advance(row, w.output, last));
  } while (advance(tap, w.kernel, w.rank()));
}

template <class T>
void make_planes(Isa isa, const Window& w, const T* patches, const T* initial, int64_t begin,
                 int64_t end, T* planes) {
  const int64_t size = w.input.product(), per_plane = w.kernel.product() * w.output.product();
  for (int64_t plane = begin; plane < end; ++plane) {
    std::fill_n(planes + plane * size, size, initial ? initial[plane] : T{});
    if (per_plane) add_patches(isa, w, patches + plane * per_plane, planes + plane * size);
  }
}

void run_conv_transpose(Context& ctx) {
  const Tensor &x = ctx.input(0), &w = ctx.input(1);
  const Window window =
      Window::transposed(ctx.node(), spatial_shape(x.shape()), spatial_shape(w.shape()));
  const int64_t groups = ctx.node().get_int("group", 1);
  OL_CHECK(groups >= 1 && w.dim(0) == x.dim(1) && x.dim(1) % groups == 0, "weights of shape ",
           w.shape(), " in ", groups, " group(s) do not fit an input of shape ", x.shape());
  const int64_t filters = checked_mul(w.dim(1), groups);
  const Tensor* bias = ctx.optional_input(2);
  OL_CHECK(!bias || bias->shape() == Shape{filters}, "the bias must have ", filters,
           " values, not shape ", bias->shape());
  Tensor& y = ctx.output(0, x.dtype(), with_batch(x.dim(0), filters, window.input));
  if (y.size() == 0) return;

  const int64_t m = w.shape().product(1, w.rank()), n = window.output.product(),
                k = x.dim(1) / groups;
  Tensor patches(x.dtype(), {groups, m, n});
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    for (int64_t image = 0; image < x.dim(0); ++image) {
      const auto locate = [&](Product<T>& p) {
        p.a = {w.data<T>() + p.item * k * m, 1, m};
        p.b = {x.data<T>() + (image * groups + p.item) * k * n, n};
        p.c = patches.data<T>() + p.item * m * n;
      };
      gemm_batch<T>(ctx, groups, {.m = m, .n = n, .k = k, .c_stride = n}, locate,
                    GemmTuning::of(ctx));
      T* planes = y.data<T>() + image * (y.size() / y.dim(0));
      share_out(ctx, filters, patches.size(), [&](int64_t begin, int64_t end) {
        make_planes(ctx.isa(), window, patches.data<T>(), bias ? bias->data<T>() : nullptr, begin,
                    end, planes);
      });
    }
  });
}

void run_col2im(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape image = ctx.input(1).to_ints();
  OL_CHECK(x.rank() == 3 && !image.empty() && image.product() >= 0,
           "expected an input of rank 3 and an image's shape");
  const Window window = Window::sliding(ctx.node(), image, ctx.input(2).to_ints());
  const int64_t taps = window.kernel.product();
  OL_CHECK(x.dim(1) % taps == 0 && x.dim(2) == window.output.product(), "an input of shape ",
           x.shape(), " does not hold ", window.output, " blocks of shape ", window.kernel);
  const int64_t channels = x.dim(1) / taps;
  // Sums of narrower integers wrap to the same bits in 64.
  const DType type = kFloats.contains(x.dtype()) ? x.dtype() : DType::Int64;
  const Tensor patches = ctx.cast(x, type);
  Tensor y(type, with_batch(x.dim(0), channels, image));
  dispatch<float, double, int64_t>(type, [&]<class T>() {
    if (y.size() == 0) return;
    ctx.parallel_for(x.dim(0) * channels, taps * x.dim(2), [&](int64_t begin, int64_t end) {
      make_planes<T>(ctx.isa(), window, patches.data<T>(), nullptr, begin, end, y.data<T>());
    });
  });
  ctx.set_output(0, ctx.cast(y, type == DType::Int64 ? x.dtype() : type));
}

OL_REGISTER(with_gemm_tuning(KernelDef("ConvTranspose", 1))
                .types(DType::Float | DType::Double)
                .widen(kHalves, DType::Float)
                .run(run_conv_transpose));
OL_REGISTER(KernelDef("Col2Im", 18)
                .types((kNumbers - kHalves) | DType::Bool)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(run_col2im));

}  // namespace
}  // namespace onnx_light
#endif
