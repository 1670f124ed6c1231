// NhwcMaxPool, QLinearAveragePool, QLinearGlobalAveragePool and QLinearReduceMean.
#include <algorithm>

#include "kernels/quantization/byte_images.h"
#include "kernels/quantization/byte_product.h"
#include "kernels/quantization/code_loops.h"
#include "kernels/quantization/codes.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

constexpr int64_t kMostSummed = (int64_t{1} << 31) / 256;

Window window_over(const Context& ctx, const Tensor& x) {
  return Window::sliding(ctx.node(), spatial_shape(channels_first_shape(x.shape())),
                         ctx.node().get_ints("kernel_shape"));
}

// Calls pool(windows, the first one's number, its output) on parts of them.
void pool_windows(const Context& ctx, const Tensor& x, const Tensor& corners, const Tensor& taps,
                  Tensor& y, FunctionRef<void(const CodeWindows&, int64_t, uint8_t*)> pool) {
  const int64_t channels = x.dim(-1);
  ctx.parallel_for(corners.size(), channels * taps.size() / 4, [&](int64_t begin, int64_t end) {
    pool({x.raw<uint8_t>(), corners.raw<int64_t>() + begin, taps.raw<int64_t>(), end - begin,
          taps.size(), channels, unsigned_flip(x.dtype())},
         begin, y.raw<uint8_t>() + begin * channels);
  });
}

Tensor pooled_like(const Tensor& x, const Window& window) {
  return {x.dtype(), channels_last_shape(with_batch(x.dim(0), x.dim(-1), window.output))};
}

void run_max_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Window window = window_over(ctx, x);
  Tensor y = pooled_like(x, window);
  if (y.size() > 0) {
    const PaddedImages images(ctx, x, window, unsigned_flip(x.dtype()));
    pool_windows(ctx, images.values(), images.corners(), images.taps(), y,
                 [&](const CodeWindows& windows, int64_t, uint8_t* out) {
                   OL_SIMD(ctx.isa(), pool_largest_codes)(windows, out);
                 });
  }
  ctx.set_output(0, y);
}

// The quantisations of the input and of the result.
struct Mean {
  explicit Mean(const Context& ctx)
      : x(Quantization::of(ctx, 1, ctx.input(0).dtype())), y(Quantization::of(ctx, 3, x.type)) {}

  float factor(int64_t count) const {
    if (count > kMostSummed) unsupported("a mean of more than ", kMostSummed, " codes");
    return x.scale / (y.scale * count);
  }

  void pool(const Context& ctx, const Tensor& values, const Tensor& corners, const Tensor& taps,
            const float* factors, Tensor& result) const {
    pool_windows(ctx, values, corners, taps, result,
                 [&](const CodeWindows& windows, int64_t first, uint8_t* out) {
                   OL_SIMD(ctx.isa(), pool_mean_codes)(windows, x.unsigned_zero(), factors + first,
                                                       y.rounding(), out);
                 });
  }

  // Over the middle axis of three.
  Tensor over_middle(const Context& ctx, const Tensor& values) const {
    const int64_t outer = values.dim(0), count = values.dim(1), inner = values.dim(2);
    Tensor result(y.type, {outer, inner});
    if (result.size() == 0) return result;
    Scratch<float> factors(outer);
    if (inner > 1) {
      std::fill_n(factors.data(), outer, factor(count));
      pool(ctx, values, multiples(outer, count * inner), multiples(count, inner), factors.data(),
           result);
      return result;
    }
    const float each = factor(count);
    ctx.parallel_for(outer, count / 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int32_t sum = OL_SIMD(ctx.isa(), sum_bytes)(values.raw<uint8_t>() + i * count, count,
                                                          unsigned_flip(x.type));
        factors[i] = (sum - count * x.unsigned_zero()) * each;
      }
    });
    return Quantization{y.type, 1, y.zero_point}.quantize(
        ctx, Tensor::borrow(DType::Float, {outer, 1}, factors.data()));
  }

  Quantization x, y;
};

// How many taps of a window count, along one axis.
int64_t counted_taps(const Window& w, int64_t axis, int64_t output, bool counts_pads) {
  const int64_t first = counts_pads ? -w.pads_before[axis] : 0;
  const int64_t end = w.input[axis] + (counts_pads ? w.pads_after[axis] : 0);
  int64_t count = 0, position = output * w.strides[axis] - w.pads_before[axis];
  for (int64_t tap = 0; tap < w.kernel[axis]; ++tap, position += w.dilations[axis]) {
    count += position >= first && position < end;
  }
  return count;
}

void run_average_pool(Context& ctx) {
  const bool is_last = ctx.node().get_int("channels_last", 0);
  const bool counts_pads = ctx.node().get_int("count_include_pad", 0);
  const Mean mean(ctx);
  const Tensor x = is_last ? ctx.input(0) : to_channels_last(ctx, ctx.input(0));
  const Window window = window_over(ctx, x);
  Tensor y = pooled_like(x, window);
  if (y.size() > 0) {
    const PaddedImages images(ctx, x, window, mean.x.zero_point);
    const int64_t outputs = window.output.product();
    Scratch<float> factors(x.dim(0) * outputs);
    Shape index = Shape::filled(window.rank(), 0);
    for (int64_t i = 0; i < outputs; ++i, advance(index, window.output, window.rank())) {
      int64_t count = 1;
      for (int64_t axis = 0; axis < window.rank(); ++axis) {
        count *= counted_taps(window, axis, index[axis], counts_pads);
      }
      factors[i] = mean.factor(count);
    }
    for (int64_t i = outputs; i < x.dim(0) * outputs; ++i) factors[i] = factors[i - outputs];
    mean.pool(ctx, images.values(), images.corners(), images.taps(), factors.data(), y);
  }
  ctx.set_output(0, is_last ? y : to_channels_first(ctx, y));
}

void run_global_average_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const bool is_last = ctx.node().get_int("channels_last", 0);
  const Shape shape = is_last ? channels_first_shape(x.shape()) : x.shape();
  const int64_t count = spatial_shape(shape).product();
  const Shape result = with_batch(shape[0], shape[1], Shape::filled(shape.size() - 2, 1));
  const Shape three =
      is_last ? Shape{shape[0], count, shape[1]} : Shape{shape.product(0, 2), count, 1};
  ctx.set_output(0, Mean(ctx)
                        .over_middle(ctx, x.reshaped(three))
                        .reshaped(is_last ? channels_last_shape(result) : result));
}

void run_reduce_mean(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape axes = normalize_axes(ctx.node().get_ints("axes"), x.rank());
  Shape kept, reduced, result;
  int64_t count = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = axes.empty() || axes.contains(axis);
    (is_reduced ? reduced : kept).push_back(axis);
    if (is_reduced) count = checked_mul(count, x.dim(axis));
    if (!is_reduced || ctx.node().get_int("keepdims", 1)) {
      result.push_back(is_reduced ? 1 : x.dim(axis));
    }
  }
  kept.append(reduced);
  const Tensor lines = transpose(ctx, x, kept).reshaped({result.product(), count, 1});
  ctx.set_output(0, Mean(ctx).over_middle(ctx, lines).reshaped(result));
}

KernelDef pooling(const char* name) {
  return KernelDef(name, 1).domain("com.microsoft").types(kQuantizedBytes).parallel();
}

OL_REGISTER(pooling("NhwcMaxPool").run(run_max_pool));
OL_REGISTER(pooling("QLinearAveragePool").run(run_average_pool));
OL_REGISTER(pooling("QLinearGlobalAveragePool").run(run_global_average_pool));
OL_REGISTER(pooling("QLinearReduceMean").run(run_reduce_mean));

}  // namespace
}  // namespace onnx_light
