#include "kernels/convolution/convolve.h"

namespace onnx_light {
namespace {

// One of the elements between which a sample lies. Outside the input, its index is negative.
template <class T>
struct Corner {
  int64_t index;
  T weight;
};

// The 2^rank corners of what `tap` reads for each output. `offsets` has a row per axis.
template <class T>
void locate_samples(const Window& w, int64_t tap, const T* offsets, const T* mask,
                    Corner<T>* corners) {
  const int64_t outputs = w.output.product();
  Shape start = w.kernel, at = Shape::filled(w.rank(), 0);
  for (int64_t axis = w.rank() - 1; axis >= 0; tap /= w.kernel[axis--]) {
    start[axis] = tap % w.kernel[axis] * w.dilations[axis] - w.pads_before[axis];
  }
  for (int64_t i = 0; i < outputs;
       ++i, corners += int64_t{1} << w.rank(), advance(at, w.output, w.rank())) {
    corners[0] = {0, mask ? mask[i] : 1};
    for (int64_t axis = 0, count = 1; axis < w.rank(); ++axis, count *= 2) {
      const T position = at[axis] * w.strides[axis] + start[axis] + offsets[axis * outputs + i];
      const int64_t size = w.input[axis];
      const bool is_near = position > -1 && position < size;
      const int64_t below = is_near ? static_cast<int64_t>(position + 1) - 1 : -2;
      const T share = position - below;
      for (int64_t c = 0; c < count; ++c) {
        const auto corner = [&](int64_t step, T weight) -> Corner<T> {
          const bool is_inside = corners[c].index >= 0 && below + step >= 0 && below + step < size;
          return {is_inside ? corners[c].index * size + below + step : -1,
                  corners[c].weight * weight};
        };
        corners[c + count] = corner(1, share);
        corners[c] = corner(0, 1 - share);
      }
    }
  }
}

// Several planes at once, which share the reading of the corners and have separate sums in flight.
template <int Planes, class T>
void interpolate(const T* planes, int64_t plane_size, const Corner<T>* corners, int64_t per_sample,
                 int64_t count, T* target, int64_t target_pitch) {
  for (int64_t i = 0; i < count; ++i) {
    T sums[Planes] = {};
    for (int64_t c = 0; c < per_sample; ++c, ++corners) {
      if (corners->index < 0) continue;
#pragma GCC unroll 8
      for (int p = 0; p < Planes; ++p)
        sums[p] += corners->weight * planes[p * plane_size + corners->index];
    }
#pragma GCC unroll 8
    for (int p = 0; p < Planes; ++p) target[p * target_pitch + i] = sums[p];
  }
}

void require_shape(const Tensor* tensor, const char* name, const Shape& shape) {
  OL_CHECK(!tensor || tensor->shape() == shape, name, " must have shape ", shape, ", not ",
           tensor->shape());
}

void run_deform_conv(Context& ctx) {
  const Tensor &x = ctx.input(0), &w = ctx.input(1), &offsets = ctx.input(2);
  const Tensor *bias = ctx.optional_input(3), *mask = ctx.optional_input(4);
  const ConvShapes shapes(ctx.node(), x.shape(), w.shape());
  const Window& window = shapes.window;
  constexpr int64_t kMostAxes = 16;
  if (window.rank() > kMostAxes) unsupported("over ", kMostAxes, " spatial axes");
  const int64_t sets = ctx.node().get_int("offset_group", 1), taps = window.kernel.product();
  OL_CHECK(sets >= 1 && x.dim(1) % sets == 0, "offset_group must divide the ", x.dim(1),
           " channels");
  const int64_t samplings = checked_mul(sets, taps);
  require_shape(&offsets, "offset",
                with_batch(shapes.batch, checked_mul(samplings, window.rank()), window.output));
  require_shape(mask, "mask", with_batch(shapes.batch, samplings, window.output));
  require_shape(bias, "the bias", {w.dim(0)});
  Tensor& y = ctx.output(0, x.dtype(), shapes.result());
  if (y.size() == 0) return;

  const int64_t m = shapes.filters, n = window.output.product(), k = shapes.channels * taps;
  const int64_t per_set = x.dim(1) / sets, per_sample = int64_t{1} << window.rank();
  Tensor patches(x.dtype(), {shapes.groups, k, n});
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    for (int64_t image = 0; image < shapes.batch; ++image) {
      share_out(ctx, samplings, 1.0 * patches.size() * per_sample, [&](int64_t begin, int64_t end) {
        Scratch<Corner<T>> corners(n * per_sample);
        for (int64_t sampling = begin; sampling < end; ++sampling) {
          const int64_t row = (image * samplings + sampling) * n, tap = sampling % taps;
          locate_samples(window, tap, offsets.data<T>() + row * window.rank(),
                         mask ? mask->data<T>() + row : nullptr, corners.data());
          constexpr int kAtOnce = 4;
          const int64_t size = window.input.product(), last = (sampling / taps + 1) * per_set;
          for (int64_t c = last - per_set; c < last; c += c + kAtOnce <= last ? kAtOnce : 1) {
            const auto sample = c + kAtOnce <= last ? interpolate<kAtOnce, T> : interpolate<1, T>;
            sample(x.data<T>() + (image * x.dim(1) + c) * size, size, corners.data(), per_sample, n,
                   patches.data<T>() + (c * taps + tap) * n, taps * n);
          }
        }
      });
      const auto locate = [&](Product<T>& p) {
        p.a = {w.data<T>() + p.item * m * k, k};
        p.b = {patches.data<T>() + p.item * k * n, n};
        p.c = y.data<T>() + (image * shapes.groups + p.item) * m * n;
        p.epilogue.row_bias = bias ? bias->data<T>() + p.item * m : nullptr;
      };
      gemm_batch<T>(ctx, shapes.groups, {.m = m, .n = n, .k = k, .c_stride = n}, locate,
                    GemmTuning::of(ctx));
    }
  });
}

OL_REGISTER(with_gemm_tuning(KernelDef("DeformConv", 19))
                .types(DType::Float | DType::Double)
                .widen(kHalves, DType::Float)
                .run(run_deform_conv));

}  // namespace
}  // namespace onnx_light
