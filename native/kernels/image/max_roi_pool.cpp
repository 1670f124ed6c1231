// MaxRoiPool. With the channels last, a bin is two maxima down columns: along W, then along H.
#include "core/kernel.h"
#include "kernels/image/sampler.h"
#include "kernels/reduction/axis_split.h"
#include "kernels/reduction/fold.h"
#include "kernels/shape/mover.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

struct Range {
  int64_t begin, count;
};

// A region along one axis: whole pixels, both ends included. The arithmetic is Fast R-CNN's.
class Span {
 public:
  Span(float from, float to, float scale, int64_t bins, int64_t length)
      : start_(__builtin_roundf(from * scale)),
        bin_(std::max(__builtin_roundf(to * scale) - start_ + 1, 1.0f) / bins),
        length_(length) {
    OL_CHECK(__builtin_isfinite(start_ + bin_ * bins), "a region goes from ", from, " to ", to);
  }

  Range bin(int64_t index) const {
    const int64_t begin = inside(__builtin_floorf(index * bin_));
    return {begin, inside(__builtin_ceilf((index + 1) * bin_)) - begin};
  }

 private:
  int64_t inside(double offset) const {
    return std::min<double>(std::max(start_ + offset, 0.0), length_);
  }

  float start_, bin_;
  int64_t length_;
};

// `x` is [N, H, W, C]. Writes a value for each channel; 0 if the bin is empty.
void pool_bin(FoldLoops maximum, const Tensor& x, int64_t image, Range rows, Range columns,
              Tensor& row_maxima, char* out) {
  const int64_t channels = x.dim(3);
  if (rows.count == 0 || columns.count == 0) {
    return fill_elements(x.dtype(), zero_element(x.dtype()), out, channels);
  }
  const int64_t row_size = x.dim(2) * channels;
  const int64_t corner = (image * x.dim(1) + rows.begin) * row_size + columns.begin * channels;
  for (int64_t first = 0; first < channels; first += kTileWidth) {
    const int64_t width = std::min(kTileWidth, channels - first);
    for (int64_t row = 0; row < rows.count; ++row) {
      maximum.columns(element_at(x, corner + row * row_size + first), columns.count, channels,
                      width, element_at(row_maxima, row * width));
    }
    maximum.columns(row_maxima.raw(), rows.count, width, width, out + first * x.item_size());
  }
}

void max_roi_pool(Context& ctx) {
  const Tensor& input = ctx.input(0);
  const Tensor rois = ctx.cast(ctx.input(1), DType::Float);
  const Shape& pooled = ctx.node().get_ints("pooled_shape");
  const float scale = ctx.node().get_float("spatial_scale", 1);
  check_regions(input, rois, 5);
  OL_CHECK(pooled.size() == 2, "pooled_shape must be a height and a width, not ", pooled);
  const int64_t channels = input.dim(1), bins = pooled.product();
  Tensor& y = ctx.output(0, input.dtype(), {rois.dim(0), channels, pooled[0], pooled[1]});
  if (y.size() == 0) return;
  const Tensor x = move_axis(ctx, input, 1, 3);
  const FoldLoops maximum = fold_loops(Fold::Max, x.dtype(), ctx.isa());
  ctx.parallel_for(rois.dim(0), channels * bins, [&](int64_t begin, int64_t end) {
    Tensor staging(x.dtype(), {bins, channels}), row_maxima(x.dtype(), {x.dim(1), channels});
    for (int64_t region = begin; region < end; ++region) {
      const float* roi = rois.raw<float>() + 5 * region;
      OL_CHECK(roi[0] >= 0 && roi[0] < x.dim(0), "batch index ", roi[0], " is not one of the ",
               x.dim(0), " images");
      const Span ys(roi[2], roi[4], scale, pooled[0], x.dim(1)),
          xs(roi[1], roi[3], scale, pooled[1], x.dim(2));
      for (int64_t bin = 0; bin < bins; ++bin) {
        pool_bin(maximum, x, roi[0], ys.bin(bin / pooled[1]), xs.bin(bin % pooled[1]), row_maxima,
                 element_at(staging, bin * channels));
      }
      scatter_channels(ctx.isa(), x.item_size(), staging.raw(), bins, channels,
                       element_at(y, region * channels * bins), bins);
    }
  });
}

OL_REGISTER(KernelDef("MaxRoiPool", 1)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel(8192)
                .run(max_roi_pool));

}  // namespace
}  // namespace onnx_light
