// RoiAlign. Each bin of a region is a grid of samples, and each sample four taps.
#include "core/kernel.h"
#include "kernels/image/sampler.h"

namespace onnx_light {
namespace {

constexpr int64_t kMostSamples = 1 << 22;  // In one bin.
constexpr int64_t kTableSize = 1 << 14;    // Taps at a time, unless one bin has more.

struct Rules {
  bool is_average, half_pixel;
  int64_t height, width, sampling_ratio;
  float scale;
};

Rules read_rules(const Node& node) {
  const Rules rules = {
      .is_average = node.get_choice("mode", {"avg", "max"}) == 0,
      .half_pixel = node.opset >= 16 && node.get_choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == 0,
      .height = node.get_int("output_height", 1),
      .width = node.get_int("output_width", 1),
      .sampling_ratio = node.get_int("sampling_ratio", 0),
      .scale = node.get_float("spatial_scale", 1)};
  OL_CHECK(rules.sampling_ratio >= 0, "sampling_ratio must not be negative");
  return rules;
}

// The two pixels around a sample along one axis. Both weigh 0 if it is outside the image.
template <class T>
struct Neighbours {
  int64_t positions[2];
  T weights[2];
};

// A region along one axis.
template <class T>
struct Span {
  T start, bin;
  int64_t samples, length;  // For each bin; of the image.

  Span(const Rules& rules, T from, T to, int64_t bins, int64_t image_length)
      : length(image_length) {
    const T shift = rules.half_pixel ? 0.5 : 0;
    start = from * rules.scale - shift;
    const T size = (to * rules.scale - shift) - start;
    OL_CHECK(__builtin_isfinite(size), "a region goes from ", from, " to ", to);
    bin = (rules.half_pixel ? size : std::max<T>(size, 1)) / bins;
    const double wanted = rules.sampling_ratio ? rules.sampling_ratio : __builtin_ceil(bin);
    samples = std::min<double>(std::max(wanted, 0.0), kMostSamples + 1);
  }

  Neighbours<T> around(int64_t index, int64_t sample) const {
    const T x = start + index * bin + (sample + T(0.5)) * bin / samples;
    if (!(x >= -1 && x <= length)) return {};
    const int64_t low = std::max<T>(x, 0);
    if (low >= length - 1) return {{length - 1, length - 1}, {1, 0}};
    const T fraction = std::max<T>(x, 0) - low;
    return {{low, low + 1}, {1 - fraction, fraction}};
  }
};

// Writes the taps of one bin, `stride` apart.
template <class T>
void list_taps(const Span<T>& ys, const Span<T>& xs, int64_t row, int64_t column, T share,
               int32_t* offsets, T* weights, int64_t stride) {
  for (int64_t i = 0; i < ys.samples; ++i) {
    const Neighbours<T> y = ys.around(row, i);
    for (int64_t j = 0; j < xs.samples; ++j) {
      const Neighbours<T> x = xs.around(column, j);
      for (int corner = 0; corner < 4; ++corner, offsets += stride, weights += stride) {
        *offsets = y.positions[corner / 2] * xs.length + x.positions[corner % 2];
        *weights = y.weights[corner / 2] * x.weights[corner % 2] * share;
      }
    }
  }
}

// ONNX's max mode takes the largest weighted corner, not the largest interpolated sample.
template <class T>
void largest_taps(const Tensor& images, int64_t image, const Taps<T>& taps, T* y,
                  int64_t channel_stride) {
  const int64_t channels = images.dim(1), pixels = images.dim(2) * images.dim(3);
  for (int64_t channel = 0; channel < channels; ++channel, y += channel_stride) {
    const T* x = images.raw<T>() + (image * channels + channel) * pixels;
    std::fill_n(y, taps.points, taps.count ? -__builtin_inf() : 0);
    for (int64_t first = 0; first < taps.count * taps.stride; first += taps.stride) {
      for (int64_t p = 0; p < taps.points; ++p) {
        y[p] = std::max(y[p], taps.weights[first + p] * x[taps.offsets[first + p]]);
      }
    }
  }
}

template <class T>
void align_region(const Rules& rules, const Tensor& images, const Sampler& sampler, int64_t image,
                  const T* roi, T* y) {
  const Span<T> xs(rules, roi[0], roi[2], rules.width, images.dim(3));
  const Span<T> ys(rules, roi[1], roi[3], rules.height, images.dim(2));
  const int64_t samples = xs.samples * ys.samples, bins = rules.height * rules.width;
  if (samples > kMostSamples)
    unsupported("a region with more than ", kMostSamples, " samples in a bin");
  const int64_t count = 4 * samples, block = std::min(bins, kTableSize / (count + 1) + 1);
  const T share = rules.is_average && samples ? T(1) / samples : 1;
  Scratch<int32_t> offsets(count * block);
  Scratch<T> weights(count * block), staging(block * images.dim(1));
  for (int64_t first = 0; first < bins; first += block) {
    const Taps<T> taps = {offsets.data(), weights.data(), count, std::min(block, bins - first),
                          block};
    for (int64_t p = 0; samples && p < taps.points; ++p) {
      list_taps(ys, xs, (first + p) / rules.width, (first + p) % rules.width, share,
                offsets.data() + p, weights.data() + p, block);
    }
    rules.is_average ? sampler.sample(image, taps, y + first, bins, staging.data())
                     : largest_taps(images, image, taps, y + first, bins);
  }
}

void roi_align(Context& ctx) {
  const Tensor &x = ctx.input(0), &rois = ctx.input(1), &batch_indices = ctx.input(2);
  const Rules rules = read_rules(ctx.node());
  check_regions(x, rois, 4);
  const int64_t regions = rois.dim(0);
  OL_CHECK(batch_indices.shape() == Shape{regions}, "batch_indices must have shape [", regions,
           "], not ", batch_indices.shape());
  Tensor& y = ctx.output(0, x.dtype(), {regions, x.dim(1), rules.height, rules.width});
  if (y.size() == 0) return;
  OL_CHECK(x.size() > 0, "an input of shape ", x.shape(), " has no pixel to sample");
  constexpr double kUsualTaps = 16;  // For each bin.
  const Sampler sampler(ctx, x, rules.is_average ? kUsualTaps * (y.size() / x.dim(1)) : 0);
  const int64_t size = y.size() / regions;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    ctx.parallel_for(regions, size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t image = batch_indices.data<int64_t>()[i];
        OL_CHECK(image >= 0 && image < x.dim(0), "batch index ", image, " is not one of the ",
                 x.dim(0), " images");
        align_region(rules, x, sampler, image, rois.data<T>() + 4 * i, y.raw<T>() + i * size);
      }
    });
  });
}

OL_REGISTER(KernelDef("RoiAlign", 10)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel(8192)
                .run(roi_align));

}  // namespace
}  // namespace onnx_light
