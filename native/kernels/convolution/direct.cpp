#include "kernels/convolution/direct_loops.h"
#include "kernels/convolution/methods.h"
#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

// Packing a patch takes about as long as multiplying it by this many filters.
constexpr double kPackingCost = 12;
// What one row of outputs reads must stay in the L2 cache.
constexpr double kMostElementsPerRow = 65536;

DirectStrip strip_at(DirectStrip strip, const FloatConvolution& p, const Matrix<float>& weights,
                     const ConvTasks::Task& task, int64_t filter) {
  const int64_t offset = (task.item * p.shapes.filters + filter) * strip.output_stride +
                         task.position * strip.band->row.output_width;
  strip.filters = std::min(kStripRows, task.filter + task.filters - filter);
  strip.weights = weights.data + filter * weights.row_stride;
  strip.per_filter = weights.is_packed ? 1 : weights.row_stride;
  strip.per_tap = weights.is_packed ? kStripRows : weights.column_stride;
  strip.output = p.y + offset;
  Epilogue<float>& e = strip.epilogue = p.epilogue;
  if (e.addend) e.addend += offset;
  if (e.row_bias) e.row_bias += task.item % p.shapes.groups * p.shapes.filters + filter;
  return strip;
}

// As many output rows as read about `elements` of all channels; even, to fill register tiles.
int64_t band_rows(const Staging& staging, int64_t channels, int64_t elements) {
  const StagedLayout& whole = staging.layout();
  if (whole.output_rows == 1) return 1;
  const int64_t spare = elements / channels - staging.band(0, 1).plane_size;
  return round_up(1 + std::max<int64_t>(0, spare) / whole.starts[1], 2);
}

}  // namespace

bool suits_direct(Isa isa, const ConvShapes& shapes) {
  const Window& w = shapes.window;
  if (row_axis(w) > 1 || w.is_pointwise() || shapes.channels == 0) return false;
  const RowLayout row = row_layout(w);
  const double rows = row_axis(w) ? w.extent(0) : 1;
  const double lanes_used = round_up(row.output_width, OL_SIMD(isa, float_lanes)());
  return rows * row.pitch() * shapes.channels <= kMostElementsPerRow &&
         lanes_used / row.output_width <= 1 + kPackingCost / shapes.filters;
}

void convolve_directly(const NodeScope& scope, const FloatConvolution& p,
                       FunctionRef<Matrix<float>(int64_t)> weights) {
  const ConvShapes& shapes = p.shapes;
  const Staging staging(shapes.window);
  const StagedLayout& whole = staging.layout();
  const GemmTuning tuning = GemmTuning::of(scope);
  const int64_t depth = shapes.channels * whole.tap_count;
  // Half of what GEMM keeps in the L2 cache, because the input passes through it as well.
  const int64_t rows = band_rows(staging, shapes.channels, tuning.tile_n * tuning.tile_k / 2);
  const ConvTasks tasks(scope, shapes.batch * shapes.groups, {whole.output_rows, rows, 2}, 2,
                        {shapes.filters, tuning.tile_m, kStripRows},
                        1.0 * shapes.result().product() * depth);
  const StagedLayout highest = staging.band(0, std::min(tasks.positions.size, whole.output_rows));
  Scratch<int64_t> offsets(depth);
  for (int64_t channel = 0, *offset = offsets.data(); channel < shapes.channels; ++channel) {
    for (int64_t tap = 0; tap < whole.tap_count; ++tap) {
      *offset++ = channel * highest.plane_size + whole.taps[tap];
    }
  }
  tasks.run(staged_size(highest, shapes.channels), [&](const ConvTasks::Task& task, float* staged) {
    StagedLayout band = staging.band(task.position, task.positions);
    band.plane_size = highest.plane_size;
    OL_SIMD(scope.isa(), stage_planes<float>)(band, {p.x, p.input_size()},
                                              task.item * shapes.channels, shapes.channels, staged);
    DirectStrip strip = {};
    strip.band = &band, strip.staged = staged, strip.offsets = offsets.data(), strip.depth = depth;
    strip.output_stride = shapes.window.output.product();
    const Matrix<float> filters = weights(task.item % shapes.groups);
    for (int64_t f = task.filter; f < task.filter + task.filters; f += kStripRows) {
      OL_SIMD(scope.isa(), convolve_strip)(strip_at(strip, p, filters, task, f));
    }
  });
}

}  // namespace onnx_light
