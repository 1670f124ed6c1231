#include <atomic>

#include "kernels/convolution/direct_loops.h"
#include "kernels/convolution/methods.h"
#include "kernels/convolution/winograd_loops.h"

namespace onnx_light {
namespace {

// With fewer channels or filters, the transforms cost more than they save.
constexpr int64_t kFewestChannels = 8;
// With fewer tiles, so does reading weights that are 16/9 the size, or transforming them.
constexpr int64_t kFewestTiles = 16, kFewestTilesToTransform = 48;
// Columns are counted in 32-bit lanes.
constexpr int64_t kWidest = 1 << 30;

int64_t tile_count(const ConvShapes& shapes) {
  const Shape& output = shapes.window.output;
  return checked_mul(shapes.batch, checked_mul(ceil_div(output[0], 2), ceil_div(output[1], 2)));
}

WinogradBlock block_of(const FloatConvolution& p, const Tensor& weights,
                       const ConvTasks::Task& task) {
  const ConvShapes& s = p.shapes;
  const Window& w = s.window;
  const int64_t group_size = s.channels * w.input.product(), plane = w.output.product();
  const int64_t filter = task.item * s.filters + task.filter;
  Epilogue<float> epilogue = p.epilogue;
  if (epilogue.addend) epilogue.addend += filter * plane;
  if (epilogue.row_bias) epilogue.row_bias += filter;
  return {.x = {p.x, p.input_size()},
          .first_input = task.item * group_size,
          .input_image_size = s.groups * group_size,
          .channels = s.channels,
          .height = w.input[0],
          .width = w.input[1],
          .pad_top = w.pads_before[0],
          .pad_left = w.pads_before[1],
          .first_tile = task.position,
          .tiles = task.positions,
          .weights =
              weights.data<float>() + (task.item * weights.dim(1) + task.filter) * weights.dim(2),
          .filters = task.filters,
          .y = p.y + filter * plane,
          .output_image_size = s.groups * s.filters * plane,
          .output_height = w.output[0],
          .output_width = w.output[1],
          .epilogue = epilogue};
}

}  // namespace

bool suits_winograd(const ConvShapes& shapes, bool has_transformed_weights) {
  const Window& w = shapes.window;
  return w.kernel == Shape{3, 3} && w.strides == Shape{1, 1} && w.dilations == Shape{1, 1} &&
         std::min(shapes.channels, shapes.filters) >= kFewestChannels &&
         std::min(w.output[0], w.output[1]) >= 4 && w.input[1] + w.output[1] < kWidest &&
         tile_count(shapes) >= (has_transformed_weights ? kFewestTiles : kFewestTilesToTransform);
}

Tensor winograd_weights(Isa isa, const Tensor& weights, int64_t groups) {
  const int64_t filters = weights.dim(0) / groups, channels = weights.dim(1);
  Tensor result(DType::Float,
                {groups, round_up(filters, kWinogradStrip), kWinogradTerms * channels});
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t f = 0; f < filters; f += kWinogradStrip) {
      OL_SIMD(isa, transform_filters)(
          weights.data<float>() + (group * filters + f) * channels * 9, filters - f, channels,
          result.data<float>() + (group * result.dim(1) + f) * result.dim(2));
    }
  }
  return result;
}

bool convolve_by_winograd(const NodeScope& scope, const FloatConvolution& p,
                          const Tensor& weights) {
  const ConvShapes& s = p.shapes;
  const GemmTuning tuning = GemmTuning::of(scope);
  const int64_t tiles = tile_count(s), lanes = OL_SIMD(scope.isa(), float_lanes)();
  // As in GEMM, tile_n * tile_k elements stay in the L2 cache: here the terms of a block of tiles.
  // Deep layers overflow it rather than have too few tiles to pay for reading the weights.
  const int64_t rows = std::min<int64_t>(s.channels, 32) + kWinogradFilters;
  const int64_t block = std::max(lanes, tuning.tile_n * tuning.tile_k / (kWinogradTerms * rows));
  const ConvTasks tasks(scope, s.groups, {tiles, block, lanes}, 4 * lanes,
                        {s.filters, tuning.tile_m, kWinogradStrip},
                        1.0 * tiles * kWinogradTerms * s.groups * s.filters * s.channels);
  const int64_t scratch_size = WinogradTerms(s.channels, tasks.positions.size).size() +
                               WinogradTerms(kWinogradFilters, tasks.positions.size).size();
  std::atomic<bool> is_finite = true;
  tasks.run(scratch_size, [&](const ConvTasks::Task& task, float* scratch) {
    if (is_finite && !OL_SIMD(scope.isa(), convolve_tiles)(block_of(p, weights, task), scratch)) {
      is_finite = false;
    }
  });
  return is_finite;
}

}  // namespace onnx_light
