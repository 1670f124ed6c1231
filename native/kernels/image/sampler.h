// Applying the same taps to every channel of an image, as GridSample and RoiAlign do.
#pragma once

#include "core/context.h"
#include "kernels/image/taps.h"

namespace onnx_light {

class Sampler {
 public:
  // `images` is FLOAT or DOUBLE of shape [N, C, ...], and is not empty. `taps_in_all` estimates how
  // many taps each channel will get, over all images.
  Sampler(const NodeScope& scope, const Tensor& images, double taps_in_all);

  // y[channel * channel_stride + point]. `staging` has room for taps.points * C elements.
  template <class T>
  void sample(int64_t image, const Taps<T>& taps, T* y, int64_t channel_stride, T* staging) const;

 private:
  Isa isa_;
  int64_t channels_, pixels_;
  bool is_channels_last_;
  Tensor images_;
};

// target[channel * channel_stride + point] = source[point * channels + channel]
void scatter_channels(Isa isa, int64_t item_size, const void* source, int64_t points,
                      int64_t channels, void* target, int64_t channel_stride);

// Raises unless `images` is [N, C, H, W] and `rois` has rows of `columns` values.
void check_regions(const Tensor& images, const Tensor& rois, int64_t columns);

}  // namespace onnx_light
