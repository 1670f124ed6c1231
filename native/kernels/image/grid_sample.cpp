// GridSample, for any number of spatial axes. The taps of a block of points serve all channels.
#include "core/kernel.h"
#include "kernels/image/grid_taps.h"
#include "kernels/image/sampler.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

GridRules read_rules(const Node& node) {
  const int mode = node.opset < 20 ? node.get_choice("mode", {"bilinear", "nearest", "bicubic"})
                                   : node.get_choice("mode", {"linear", "nearest", "cubic"});
  return {mode == 0   ? 2
          : mode == 1 ? 1
                      : 4,
          GridRules::Padding(node.get_choice("padding_mode", {"zeros", "border", "reflection"})),
          node.get_int("align_corners", 0) != 0};
}

// Working memory for the taps of up to kGridBlock points.
template <class T>
class TapTable {
 public:
  TapTable(Isa isa, const GridRules& rules, const Shape& lengths, int64_t count)
      : isa_(isa),
        rules_(rules),
        lengths_(lengths),
        offsets_(count * kGridBlock),
        weights_(count * kGridBlock) {}

  // A point lists its coordinates from the last axis to the first.
  Taps<T> fill(const T* grid, int64_t points) {
    const int64_t rank = lengths_.size();
    GridAxis<T> axis = {.coordinates = coordinates_,
                        .points = points,
                        .length = 0,
                        .stride = 1,
                        .earlier_taps = 1,
                        .offsets = offsets_.data(),
                        .weights = weights_.data()};
    for (int64_t i = 0; i < rank;
         ++i, axis.stride *= axis.length, axis.earlier_taps *= rules_.taps) {
      for (int64_t p = 0; p < points; ++p) coordinates_[p] = grid[p * rank + i];
      axis.length = lengths_[rank - 1 - i];
      add_grid_axis(isa_, rules_, axis, i == 0);
    }
    return {offsets_.data(), weights_.data(), axis.earlier_taps, points, kGridBlock};
  }

 private:
  Isa isa_;
  GridRules rules_;
  Shape lengths_;
  Scratch<int32_t> offsets_;
  Scratch<T> weights_;
  T coordinates_[kGridBlock] = {};
};

// The nearest mode moves elements of any type. `first` is the first point's place in `y`.
template <class T>
void pick_channels(Isa isa, const Tensor& x, int64_t image, const Taps<T>& taps, Tensor& y,
                   int64_t first) {
  const int64_t channels = x.dim(1), pixels = x.size() / (x.dim(0) * channels);
  const int64_t plane = y.size() / (x.dim(0) * channels);
  int64_t outside[kGridBlock], outside_count = 0;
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
void sample_grid(const Context& ctx, const GridRules& rules, const Tensor& x, const T* grid,
                 Tensor& y) {
  const Shape lengths = x.shape().slice(2, x.rank());
  const int64_t channels = x.dim(1), points = y.shape().product(2, y.rank());
  const int64_t taps = Shape::filled(lengths.size(), rules.taps).product();
  const int64_t blocks = ceil_div(points, kGridBlock);
  const Sampler sampler(ctx, x, taps == 1 ? 0 : 1.0 * taps * points * x.dim(0));
  ctx.parallel_for(
      x.dim(0) * blocks, std::min(points, kGridBlock) * channels, [&](int64_t begin, int64_t end) {
        TapTable<T> table(ctx.isa(), rules, lengths, taps);
        Scratch<T> staging(kGridBlock * channels);
        for (int64_t item = begin; item < end; ++item) {
          const int64_t image = item / blocks, point = item % blocks * kGridBlock;
          const int64_t first = image * channels * points + point;
          const Taps<T> block = table.fill(grid + (image * points + point) * lengths.size(),
                                           std::min(kGridBlock, points - point));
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
  const GridRules rules = read_rules(ctx.node());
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
