// GridSample, for any number of spatial axes. The taps of a block of points serve all channels.
#include "core/kernel.h"
#include "kernels/image/sampler.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

constexpr int64_t kBlock = 256;

enum Padding { kZeros, kBorder, kReflection };

struct Rules {
  int64_t taps;  // On each axis: 1 is nearest, 2 linear and 4 cubic.
  Padding padding;
  bool align_corners;
};

Rules read_rules(const Node& node) {
  const int mode = node.opset < 20 ? node.get_choice("mode", {"bilinear", "nearest", "bicubic"})
                                   : node.get_choice("mode", {"linear", "nearest", "cubic"});
  return {mode == 0   ? 2
          : mode == 1 ? 1
                      : 4,
          Padding(node.get_choice("padding_mode", {"zeros", "border", "reflection"})),
          node.get_int("align_corners", 0) != 0};
}

// One spatial axis of the input.
template <class T>
class Axis {
 public:
  Axis(const Rules& rules, int64_t length)
      : rules_(rules),
        length_(length),
        low_(rules.align_corners ? 0 : -0.5),
        high_(length - 1 - low_) {}

  // Writes the positions and weights for one normalised coordinate, kBlock apart.
  template <int Count>
  void find_taps(T coordinate, int32_t* positions, T* weights) const {
    T x = rules_.align_corners ? (coordinate + 1) / 2 * (length_ - 1)
                               : ((coordinate + 1) * length_ - 1) / 2;
    if (Count == 1) x = __builtin_rint(x);
    if (!(x >= low_ && x <= high_)) x = bring_near(x);
    const int64_t below = int64_t(x) - (int64_t(x) > x);
    const T fraction = x - below;
#pragma GCC unroll 4
    for (int tap = 0; tap < Count; ++tap) {
      const int step = tap - (Count == 4);
      const T distance = step > 0 ? step - fraction : fraction - step;
      int64_t position = below + step;
      T weight = Count == 1   ? 1
                 : Count == 2 ? (step ? fraction : 1 - fraction)
                              : cubic_weight<T>(distance, -0.75);
      if (position < 0 || position >= length_) {
        if (rules_.padding == kZeros) weight = 0;
        if (rules_.padding == kReflection) position = reflect(position);
        position = std::min(std::max<int64_t>(position, 0), length_ - 1);
      }
      positions[tap * kBlock] = position, weights[tap * kBlock] = weight;
    }
  }

 private:
  // Gives a finite coordinate. NaN is taken as lying far before the first pixel.
  T bring_near(T x) const {
    if (rules_.padding == kReflection) return reflect(x);
    const T margin = rules_.padding == kZeros ? 3 : 0;  // Beyond the reach of any tap.
    return std::min<T>(std::max(-margin, x), length_ - 1 + margin);
  }

  [[gnu::noinline]] T reflect(double x) const {
    const double range = high_ - low_, phase = __builtin_fmod(__builtin_fabs(x - low_), 2 * range);
    return phase != phase ? 0 : low_ + (phase <= range ? phase : 2 * range - phase);
  }

  Rules rules_;
  int64_t length_;
  T low_, high_;  // The edges of the image.
};

// Working memory for the taps of up to kBlock points.
template <class T>
class TapTable {
 public:
  TapTable(const Rules& rules, const Shape& lengths, int64_t count)
      : rules_(rules), lengths_(lengths), offsets_(count * kBlock), weights_(count * kBlock) {}

  // A point lists its coordinates from the last axis to the first.
  Taps<T> fill(const T* grid, int64_t points) {
    const int64_t rank = lengths_.size();
    int64_t count = 1, stride = 1;
    for (int64_t i = 0; i < rank; stride *= lengths_[rank - ++i], count *= rules_.taps) {
      const Axis<T> axis(rules_, lengths_[rank - 1 - i]);
      int32_t* positions = i ? positions_ : offsets_.data();
      T* weights = i ? axis_weights_ : weights_.data();
      for (int64_t p = 0; p < points; ++p) {
        const T coordinate = grid[p * rank + i];
        if (rules_.taps == 1) axis.template find_taps<1>(coordinate, positions + p, weights + p);
        if (rules_.taps == 2) axis.template find_taps<2>(coordinate, positions + p, weights + p);
        if (rules_.taps == 4) axis.template find_taps<4>(coordinate, positions + p, weights + p);
      }
      if (i > 0) multiply(count, stride, points);
    }
    return {offsets_.data(), weights_.data(), count, points, kBlock};
  }

 private:
  // Pairs each of the `count` taps so far with each tap of the latest axis.
  void multiply(int64_t count, int64_t stride, int64_t points) {
    int32_t* offsets = offsets_.data();
    T* weights = weights_.data();
    for (int64_t to = count * rules_.taps - 1; to >= 0; --to) {
      const int64_t old = to % count * kBlock, own = to / count * kBlock;
      for (int64_t p = 0; p < points; ++p) {
        offsets[to * kBlock + p] = offsets[old + p] + positions_[own + p] * stride;
        weights[to * kBlock + p] = weights[old + p] * axis_weights_[own + p];
      }
    }
  }

  Rules rules_;
  Shape lengths_;
  Scratch<int32_t> offsets_;
  Scratch<T> weights_;
  int32_t positions_[4 * kBlock];
  T axis_weights_[4 * kBlock];
};

// The nearest mode moves elements of any type. `first` is the first point's place in `y`.
template <class T>
void pick_channels(Isa isa, const Tensor& x, int64_t image, const Taps<T>& taps, Tensor& y,
                   int64_t first) {
  const int64_t channels = x.dim(1), pixels = x.size() / (x.dim(0) * channels);
  const int64_t plane = y.size() / (x.dim(0) * channels);
  int64_t outside[kBlock], outside_count = 0;
  for (int64_t p = 0; p < taps.points; ++p) {
    if (taps.weights[p] == 0) outside[outside_count++] = p;
  }
  for (int64_t c = 0; c < channels; ++c, first += plane) {
    pick_elements(isa, x.dtype(), element_at(x, (image * channels + c) * pixels), pixels,
                  taps.offsets, taps.points, element_at(y, first));
    for (int64_t i = 0; i < outside_count; ++i) {
      copy_elements(x.dtype(), zero_element(x.dtype()), element_at(y, first + outside[i]), 1);
    }
  }
}

template <class T>
void sample_grid(const Context& ctx, const Rules& rules, const Tensor& x, const T* grid,
                 Tensor& y) {
  const Shape lengths = x.shape().slice(2, x.rank());
  const int64_t channels = x.dim(1), points = y.shape().product(2, y.rank());
  const int64_t taps = Shape::filled(lengths.size(), rules.taps).product();
  const int64_t blocks = ceil_div(points, kBlock);
  const Sampler sampler(ctx, x, taps == 1 ? 0 : 1.0 * taps * points * x.dim(0));
  ctx.parallel_for(
      x.dim(0) * blocks, std::min(points, kBlock) * channels, [&](int64_t begin, int64_t end) {
        TapTable<T> table(rules, lengths, taps);
        Scratch<T> staging(kBlock * channels);
        for (int64_t item = begin; item < end; ++item) {
          const int64_t image = item / blocks, point = item % blocks * kBlock;
          const int64_t first = image * channels * points + point;
          const Taps<T> block = table.fill(grid + (image * points + point) * lengths.size(),
                                           std::min(kBlock, points - point));
          taps == 1 ? pick_channels(ctx.isa(), x, image, block, y, first)
                    : sampler.sample(image, block, y.raw<T>() + first, points, staging.data());
        }
      });
}

Shape output_shape(const Tensor& x, const Tensor& grid) {
  OL_CHECK(x.rank() >= 3 && grid.rank() == x.rank() && grid.dim(0) == x.dim(0) &&
               grid.dim(-1) == x.rank() - 2,
           "a grid of shape ", grid.shape(), " does not fit an input of shape ", x.shape());
  Shape shape = grid.shape().slice(0, grid.rank() - 1);
  shape.insert(1, x.dim(1));
  return shape;
}

void grid_sample(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Rules rules = read_rules(ctx.node());
  const Shape shape = output_shape(x, ctx.input(1));
  if (shape.product() == 0) return ctx.set_output(0, Tensor(x.dtype(), shape));
  OL_CHECK(x.size() > 0, "an input of shape ", x.shape(), " has no pixel to sample");
  const DType real = interpolation_type(rules.taps == 1 ? ctx.input(1).dtype() : x.dtype());
  const Tensor grid = ctx.cast(ctx.input(1), real),
               images = rules.taps == 1 ? x : ctx.cast(x, real);
  Tensor y(images.dtype(), shape);
  dispatch<float, double>(real,
                          [&]<class T>() { sample_grid(ctx, rules, images, grid.raw<T>(), y); });
  ctx.set_output(0, ctx.cast(y, x.dtype()));
}

OL_REGISTER(KernelDef("GridSample", 16)
                .types(kNumbers | kComplex | DType::Bool | DType::String)
                .parallel(8192)
                .run(grid_sample));

}  // namespace
}  // namespace onnx_light
