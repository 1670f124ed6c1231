#include "kernels/convolution/channels_last/sweep.h"

namespace onnx_light {
namespace {

constexpr int64_t kTapsAtOnce = 128;

SweepAxis axis_of(const Window& w, int64_t axis) {
  if (axis < 0) return {};
  return {.input = w.input[axis],
          .windows = w.output[axis],
          .kernel = w.kernel[axis],
          .start = -w.pads_before[axis],
          .stride = w.strides[axis],
          .dilation = w.dilations[axis],
          .output = w.output[axis]};
}

}  // namespace

Sweep sweep_of(const Window& window, int64_t images, int64_t channels, int64_t filters) {
  return {images, axis_of(window, window.rank() - 2), axis_of(window, window.rank() - 1), channels,
          filters};
}

int64_t tiles_size(int64_t pixels, int64_t taps) {
  static_assert(sizeof(PixelTile) <= sizeof(TapSources) && sizeof(TapSources) == 64);
  return checked_mul(ceil_div(pixels, kTilePixels), checked_mul(taps + 1, 64 / sizeof(float)));
}

PixelTiles tiles_in(float* scratch, int64_t pixels, int64_t taps) {
  const int64_t count = ceil_div(pixels, kTilePixels);
  auto* sources = reinterpret_cast<TapSources*>(scratch);
  return {count, taps, reinterpret_cast<PixelTile*>(sources + count * taps), sources};
}

void for_tiles(Isa isa, const Sweep& sweep, int64_t begin, int64_t end,
               FunctionRef<void(const PixelTiles&, int64_t, int64_t)> body) {
  const int64_t taps = tap_count(sweep), at_once = kTilePixels * ceil_div(kTapsAtOnce, taps + 1);
  Scratch<float> scratch(tiles_size(at_once, taps));
  for (int64_t first = begin; first < end; first += at_once) {
    const int64_t count = std::min(at_once, end - first);
    const PixelTiles tiles = tiles_in(scratch.data(), count, taps);
    OL_SIMD(isa, locate_tiles)(sweep, first, count, tiles);
    body(tiles, first, count);
  }
}

}  // namespace onnx_light
