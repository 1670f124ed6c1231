// ConvTranspose and Col2Im, which both add patches back into an image.
#include "simd/vec.h"

namespace onnx_light {

// Rows of `count` elements, which are added to elements `step` apart.
struct SpacedRows {
  int64_t rows, source_pitch, target_pitch, count, step;
};

OL_SIMD_DECLARE(template <class T>
                void add_spaced(const T* source, const SpacedRows& rows, T* target));

namespace OL_ISA {

// Half of `v`, from lane `First` on, with a zero after each.
template <int First, class V, int... Lanes>
OL_INLINE V spread(V v, LaneList<Lanes...>) {
  return __builtin_shufflevector(v, V{}, (Lanes % 2 ? kLanesOf<V> : First + Lanes / 2)...);
}

template <class T>
OL_INLINE void add_row(const T* source, int64_t count, T* target, int64_t step) {
  int64_t i = 0;
  if (step == 1 && count >= kLanes<T>) {
    // The last vector overlaps the one before, so it is summed before that is stored.
    const int64_t last = count - kLanes<T>;
    const Vec<T> end = load(target + last) + load(source + last);
    for (; i < last; i += kLanes<T>) store(target + i, load(target + i) + load(source + i));
    return store(target + last, end);
  }
  // The last element is left to the plain loop, because the one after it may not exist.
  for (; step == 2 && i + kLanes<T> < count; i += kLanes<T>) {
    const Vec<T> v = load(source + i);
    T *low = target + 2 * i, *high = low + kLanes<T>;
    store(low, load(low) + spread<0>(v, CountUp<kLanes<T>>()));
    store(high, load(high) + spread<kLanes<T> / 2>(v, CountUp<kLanes<T>>()));
  }
  for (; i < count; ++i) target[i * step] += source[i];
}

}  // namespace OL_ISA

template <class T>
void OL_ISA::add_spaced(const T* source, const SpacedRows& rows, T* target) {
  const SpacedRows r = rows;
  for (int64_t i = 0; i < r.rows; ++i) {
    add_row(source + i * r.source_pitch, r.count, target + i * r.target_pitch, r.step);
  }
}

template void OL_ISA::add_spaced(const float*, const SpacedRows&, float*);
template void OL_ISA::add_spaced(const double*, const SpacedRows&, double*);
template void OL_ISA::add_spaced(const int64_t*, const SpacedRows&, int64_t*);

}  // namespace onnx_light

#if OL_ONCE
#include "kernels/convolution/convolve.h"

namespace onnx_light {
namespace {

// Along one axis, the windows whose tap falls on the image, and where the first of them does.
struct Reach {
  int64_t first = 0, count = 1, position = 0;
};

Reach reach(const Window& w, int64_t axis, int64_t tap) {
  const int64_t stride = w.strides[axis], shift = tap * w.dilations[axis] - w.pads_before[axis];
  const int64_t first = shift < 0 ? ceil_div(-shift, stride) : 0;
  const int64_t end =
      std::min(w.output[axis], ceil_div(std::max<int64_t>(0, w.input[axis] - shift), stride));
  return {first, end - first, shift + first * stride};
}

// `patches` has a row for each tap and a column for each of the window's outputs.
template <class T>
void add_patches(Isa isa, const Window& w, const T* patches, T* plane) {
  const int64_t last = w.rank() - 1, outer = std::max<int64_t>(0, last - 1);
  const int64_t width = w.output[last], slice = w.output.product(outer, w.rank());
  Shape tap = Shape::filled(w.rank(), 0), index = tap;
  do {
    const Reach across = reach(w, last, tap[last]);
    const Reach down = last ? reach(w, outer, tap[outer]) : Reach();
    const SpacedRows rows{down.count, width, w.strides[outer] * w.input[last], across.count,
                          w.strides[last]};
    do {
      int64_t offset = 0, axis = 0;
      for (; axis < outer; ++axis) {
        const int64_t at =
            index[axis] * w.strides[axis] + tap[axis] * w.dilations[axis] - w.pads_before[axis];
        if (at < 0 || at >= w.input[axis]) break;
        offset = (offset + at) * w.input[axis + 1];
      }
      if (axis == outer && down.count > 0 && across.count > 0) {
        OL_SIMD(isa, add_spaced<T>)(
            patches + down.first * width + across.first, rows,
            plane + (offset + down.position) * w.input[last] + across.position);
      }
      patches += slice;
    } while (advance(index, w.output, outer));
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
