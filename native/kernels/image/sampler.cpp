#include "kernels/image/sampler.h"

#include "core/error.h"
#include "kernels/shape/blocks.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {

// With the channels last, one vector operation applies a tap to several of them. That pays for the
// transposition once there is a vector of channels, and about two taps for each pixel.
Sampler::Sampler(const NodeScope& scope, const Tensor& images, double taps_in_all)
    : isa_(scope.isa()),
      channels_(images.dim(1)),
      pixels_(images.shape().product(2, images.rank())),
      is_channels_last_(channels_ >= 8 && taps_in_all >= 2.0 * images.dim(0) * pixels_),
      images_(is_channels_last_ ? move_axis(scope, images, 1, images.rank() - 1) : images) {
  require_tap_range(pixels_);
}

template <class T>
void Sampler::sample(int64_t image, const Taps<T>& taps, T* y, int64_t channel_stride,
                     T* staging) const {
  const TapLoops<T> loops = tap_loops<T>(isa_);
  const T* x = images_.data<T>() + image * channels_ * pixels_;
  if (is_channels_last_) {
    loops.blend(x, channels_, taps, staging);
    return scatter_channels(isa_, sizeof(T), staging, taps.points, channels_, y, channel_stride);
  }
  loops.gather(x, channels_, pixels_, taps, y, channel_stride);
}

template void Sampler::sample(int64_t, const Taps<float>&, float*, int64_t, float*) const;
template void Sampler::sample(int64_t, const Taps<double>&, double*, int64_t, double*) const;

void scatter_channels(Isa isa, int64_t item_size, const void* source, int64_t points,
                      int64_t channels, void* target, int64_t channel_stride) {
  const auto transpose = OL_SIMD(isa, transpose_block);
  transpose(static_cast<const char*>(source), channels * item_size, static_cast<char*>(target),
            channel_stride * item_size, points, channels, item_size);
}

void check_regions(const Tensor& images, const Tensor& rois, int64_t columns) {
  OL_CHECK(images.rank() == 4, "the input must be [N, C, H, W], not ", images.shape());
  OL_CHECK(rois.rank() == 2 && rois.dim(1) == columns, "rois must have ", columns,
           " columns, but has shape ", rois.shape());
}

}  // namespace onnx_light
