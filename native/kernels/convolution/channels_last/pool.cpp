// MaxPool and AveragePool over channels-last images.
#include "kernels/convolution/channels_last/sweep.h"
#include "kernels/pooling/pool_loops.h"

namespace onnx_light {
namespace {

void pool(Context& ctx, float padding_value,
          FunctionRef<void(const Sweep&, const PixelTiles&, float* y)> fold) {
  const Tensor& x = ctx.input(0);
  const Shape shape = channels_first_shape(x.shape());
  const Window window =
      Window::sliding(ctx.node(), spatial_shape(shape), ctx.node().get_ints("kernel_shape"));
  Tensor& y = ctx.output(0, DType::Float,
                         channels_last_shape(with_batch(shape[0], shape[1], window.output)));
  if (y.size() == 0) return;
  Tensor padding(DType::Float, {shape[1]});
  std::fill_n(padding.data<float>(), shape[1], padding_value);
  Sweep s = sweep_of(window, shape[0], shape[1], shape[1]);
  s.x = x.data<float>(), s.padding = padding.data<float>();
  ctx.parallel_for(window_count(s), tap_count(s) * s.channels, [&](int64_t begin, int64_t end) {
    for_tiles(ctx.isa(), s, begin, end,
              [&](const PixelTiles& tiles, int64_t, int64_t) { fold(s, tiles, y.data<float>()); });
  });
}

void run_max_pool(Context& ctx) {
  pool(ctx, -__builtin_inff(), [&](const Sweep& s, const PixelTiles& tiles, float* y) {
    OL_SIMD(ctx.isa(), channel_maxima)(tiles, s.channels, y);
  });
}

void run_average_pool(Context& ctx) {
  const bool counts_padding = ctx.node().get_int("count_include_pad", 0);
  pool(ctx, 0, [&](const Sweep& s, const PixelTiles& tiles, float* y) {
    OL_SIMD(ctx.isa(), channel_means)(tiles, s.channels, counts_padding ? nullptr : s.padding, y);
  });
}

KernelDef pooling(const char* name, const char* standard) {
  return KernelDef(name, 1)
      .domain(kInternalDomain)
      .tuned_as(standard)
      .types(DType::Float)
      .parallel(kMinimumPoolReads);
}

OL_REGISTER(pooling("ChannelsLastMaxPool", "MaxPool").run(run_max_pool));
OL_REGISTER(pooling("ChannelsLastAveragePool", "AveragePool").run(run_average_pool));

}  // namespace
}  // namespace onnx_light
