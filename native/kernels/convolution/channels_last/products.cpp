#include "kernels/convolution/channels_last/products.h"

#include <algorithm>
#include <atomic>

#include "kernels/convolution/methods.h"

namespace onnx_light {
namespace {

// With fewer, reading the weights takes longer than multiplying by them.
constexpr int64_t kFewestPixels = 48, kFewestSquares = 9;
// A tap with fewer channels costs more to find than to multiply.
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kLineFloats = 16;

// An odd number of cache lines, so that rows spread over all sets of the cache.
int64_t odd_pitch(int64_t floats) { return round_up(floats, kLineFloats) | kLineFloats; }

ConvTasks::Axis panel_axis(const FilterPanels& panels, const GemmTuning& tuning) {
  return {panels.count, ceil_div(tuning.tile_m, panels.widest), 1};
}

bool joins_taps(const Sweep& s, const FilterPanels& panels) {
  return panels.groups == 1 && s.channels < kFewestChannels && s.columns.dilation == 1 &&
         s.columns.kernel > 1 && s.columns.kernel >= s.columns.stride;
}

// Makes each row of a window one tap, by copying the input with its padding at the sides. The
// result is that copy, and a row of padding after it.
Tensor join_taps(const NodeScope& scope, Sweep& s) {
  SweepAxis& axis = s.columns;
  const int64_t width = (axis.windows - 1) * axis.stride + axis.kernel;
  const int64_t lines = s.images * s.rows.input, pitch = checked_mul(width, s.channels);
  const int64_t before = std::min(-axis.start, width) * s.channels;
  const int64_t copied = std::min(axis.input * s.channels, pitch - before);
  Tensor padded(DType::Float, {lines + 1, pitch});
  float* values = padded.data<float>();
  share_out(scope, lines, padded.size(), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      float* target = std::fill_n(values + line * pitch, before, 0.0f);
      target = std::copy_n(s.x + line * axis.input * s.channels, copied, target);
      std::fill_n(target, pitch - before - copied, 0.0f);
    }
  });
  std::fill_n(values + lines * pitch, axis.kernel * s.channels, 0.0f);
  s.x = values, s.padding = values + lines * pitch;
  axis.input = width, axis.start = 0, axis.kernel = 1;
  return padded;
}

// In pieces of about `deepest` rows of weights, which stay in the cache for all tiles.
void multiply_in_pieces(Isa isa, const PixelTiles& tiles, const PanelProduct& whole, int64_t width,
                        int64_t deepest) {
  const int64_t channels = ceil_div(whole.channels, ceil_div(whole.channels, deepest));
  const int64_t taps = std::max<int64_t>(1, deepest / whole.channels);
  PanelProduct piece = whole;
  for (int64_t tap = 0; tap < whole.taps; tap += taps) {
    for (int64_t channel = 0; channel < whole.channels; channel += channels) {
      piece.first_tap = tap, piece.taps = std::min(taps, whole.taps - tap);
      piece.first_channel = whole.first_channel + channel;
      piece.channels = std::min(channels, whole.channels - channel);
      const bool is_last = tap + taps >= whole.taps && channel + channels >= whole.channels;
      piece.results.minimum = is_last ? whole.results.minimum : -__builtin_inff();
      piece.results.maximum = is_last ? whole.results.maximum : __builtin_inff();
      OL_SIMD(isa, multiply_tiles)(tiles, piece);
      piece.weights += piece.taps * piece.channels * width;
      piece.results.bias = nullptr, piece.results.addend = piece.results.y;
    }
  }
}

// The filters of a task, counted through all groups.
std::pair<int64_t, int64_t> filters_of(const FilterPanels& panels, const ConvTasks::Task& task) {
  const FilterPanels::Panel last = panels.panel(task.item, task.filter + task.filters - 1);
  const int64_t before = task.item * panels.filters;
  return {before + panels.panel(task.item, task.filter).first, before + last.first + last.filters};
}

// The squares of one task: their terms, and the sums for one panel at a time.
class SquareBlock {
 public:
  SquareBlock(const FilterPanels& panels, int64_t squares)
      : panels_(panels),
        squares_(squares),
        pitch_(odd_pitch(panels.channels)),
        term_pitch_(odd_pitch(squares * pitch_)),
        sum_pitch_(odd_pitch(squares * panels.widest)) {}

  int64_t scratch_size() const {
    return kSquareTerms * (term_pitch_ + sum_pitch_) + tiles_size(squares_, 1);
  }

  bool run(Isa isa, const PixelConvolution& problem, const ConvTasks::Task& task,
           float* terms) const {
    const Sweep& s = problem.sweep;
    float* sums = terms + kSquareTerms * term_pitch_;
    for (int64_t i = 0; i < squares_; ++i) {
      OL_SIMD(isa, transform_square)(s, square(s, task.position + i), terms + i * pitch_,
                                     term_pitch_);
    }
    const PixelTiles tiles = tiles_in(sums + kSquareTerms * sum_pitch_, squares_, 1);
    const SweepAxis line{.input = squares_, .windows = squares_, .output = squares_};
    OL_SIMD(isa, locate_tiles)({1, {}, line, pitch_, panels_.widest, terms, terms}, 0, squares_,
                               tiles);
    bool is_finite = true;
    for (int64_t index = task.filter; index < task.filter + task.filters; ++index) {
      const FilterPanels::Panel panel = panels_.panel(0, index);
      for (int64_t term = 0; term < kSquareTerms; ++term) {
        const float* weights = panels_.weights(panel) + term * panels_.channels * panel.width;
        OL_SIMD(isa, multiply_tiles)(tiles, {0,
                                             1,
                                             term * term_pitch_,
                                             panels_.channels,
                                             panel.width,
                                             weights,
                                             {sums + term * sum_pitch_}});
      }
      const PixelResults results = problem.results_of(panel, 0);
      for (int64_t i = 0; i < squares_; ++i) {
        is_finite &=
            OL_SIMD(isa, finish_square)(s, square(s, task.position + i), sums + i * panels_.widest,
                                        sum_pitch_, panel.filters, results);
      }
    }
    if (problem.activation) activate(problem, task);
    return is_finite;
  }

 private:
  static Square square(const Sweep& s, int64_t index) {
    const int64_t across = ceil_div(s.columns.output, kSquareSide);
    const int64_t down = ceil_div(s.rows.output, kSquareSide);
    return {index / across / down, index / across % down * kSquareSide,
            index % across * kSquareSide};
  }

  void activate(const PixelConvolution& problem, const ConvTasks::Task& task) const {
    const auto [begin, end] = filters_of(panels_, task);
    const int64_t height = problem.sweep.rows.output, width = problem.sweep.columns.output;
    for (int64_t i = 0; i < squares_; ++i) {
      const auto [image, top, left] = square(problem.sweep, task.position + i);
      for (int64_t row = top; row < std::min(height, top + kSquareSide); ++row) {
        problem.activate((image * height + row) * width + left, std::min(kSquareSide, width - left),
                         begin, end);
      }
    }
  }

  const FilterPanels& panels_;
  int64_t squares_, pitch_, term_pitch_, sum_pitch_;
};

int64_t square_count(int64_t images, int64_t height, int64_t width) {
  return checked_mul(images,
                     checked_mul(ceil_div(height, kSquareSide), ceil_div(width, kSquareSide)));
}

}  // namespace

PixelResults PixelConvolution::results_of(const FilterPanels::Panel& panel,
                                          int64_t first_filter) const {
  PixelResults moved = results;
  moved.y += first_filter + panel.first, moved.bias += panel.slot;
  if (moved.addend) moved.addend += first_filter + panel.first;
  return moved;
}

void PixelConvolution::activate(int64_t first_pixel, int64_t pixels, int64_t begin,
                                int64_t end) const {
  if (!activation) return;
  float* y = results.y + first_pixel * sweep.filters;
  if (end - begin == sweep.filters) return activation->apply(y, pixels * sweep.filters);
  for (int64_t i = 0; i < pixels; ++i)
    activation->apply(y + i * sweep.filters + begin, end - begin);
}

void multiply_windows(const NodeScope& scope, PixelConvolution problem,
                      const FilterPanels& panels) {
  Sweep& s = problem.sweep;
  const Tensor padded = joins_taps(s, panels) ? join_taps(scope, s) : Tensor();
  const int64_t taps = tap_count(s), channels = panels.channels * panels.taps / taps;
  const GemmTuning tuning = GemmTuning::of(scope);
  // As in GEMM, tile_n * tile_k elements stay in the L2 cache: here what a block of pixels reads.
  const int64_t pixels = window_count(s), fitting = tuning.tile_n * tuning.tile_k / channels;
  const int64_t block = std::min(std::max(fitting, 2 * kFewestPixels), 2 * tuning.tile_n);
  const ConvTasks tasks(scope, panels.groups, {pixels, block, 1},
                        panels.count > 2 ? kFewestPixels : kTilePixels, panel_axis(panels, tuning),
                        1.0 * pixels * s.filters * taps * channels);
  tasks.run(tiles_size(tasks.positions.size, taps), [&](const ConvTasks::Task& task, float* own) {
    const PixelTiles tiles = tiles_in(own, task.positions, taps);
    OL_SIMD(scope.isa(), locate_tiles)(s, task.position, task.positions, tiles);
    for (int64_t index = task.filter; index < task.filter + task.filters; ++index) {
      const FilterPanels::Panel panel = panels.panel(task.item, index);
      const PanelProduct whole{0,
                               taps,
                               task.item * channels,
                               channels,
                               panel.filters,
                               panels.weights(panel),
                               problem.results_of(panel, task.item * panels.filters)};
      multiply_in_pieces(scope.isa(), tiles, whole, panel.width, tuning.tile_k);
    }
    const auto [begin, end] = filters_of(panels, task);
    problem.activate(task.position, task.positions, begin, end);
  });
}

bool suits_squares(int64_t images, int64_t height, int64_t width) {
  const int64_t squares = square_count(images, height, width);
  // A square costs about what six results do tap by tap.
  return squares >= kFewestSquares && 6.0 * squares < 1.0 * images * height * width;
}

bool multiply_squares(const NodeScope& scope, const PixelConvolution& problem,
                      const FilterPanels& panels) {
  const Sweep& s = problem.sweep;
  const GemmTuning tuning = GemmTuning::of(scope);
  const int64_t squares = square_count(s.images, s.rows.output, s.columns.output);
  // Deep layers overflow the L2 cache rather than have too few squares to pay for the weights.
  const int64_t fitting =
      2 * tuning.tile_n * tuning.tile_k / (kSquareTerms * (panels.channels + panels.widest));
  const int64_t block = std::min(std::max<int64_t>(fitting, 30), ceil_div(tuning.tile_n, 4));
  const ConvTasks tasks(scope, 1, {squares, block, 1}, panels.count > 2 ? 18 : kTilePixels,
                        panel_axis(panels, tuning),
                        1.0 * squares * kSquareTerms * panels.filters * panels.channels);
  std::atomic<bool> is_finite = true;
  tasks.run(SquareBlock(panels, tasks.positions.size).scratch_size(),
            [&](const ConvTasks::Task& task, float* scratch) {
              const SquareBlock block(panels, task.positions);
              if (is_finite && !block.run(scope.isa(), problem, task, scratch)) is_finite = false;
            });
  return is_finite;
}

}  // namespace onnx_light
