// The two ways to convolve channels-last images by panels of filters.
#pragma once

#include "kernels/convolution/channels_last/panels.h"
#include "kernels/convolution/channels_last/sweep.h"
#include "kernels/elementwise/activation.h"

namespace onnx_light {

struct PixelConvolution {
  // For one panel.
  PixelResults results_of(const FilterPanels::Panel& panel, int64_t first_filter) const;
  // Applies the activation to filters [begin, end) of consecutive pixels.
  void activate(int64_t first_pixel, int64_t pixels, int64_t begin, int64_t end) const;

  Sweep sweep;
  PixelResults results;                    // The bias is laid out by slots.
  const Activation* activation = nullptr;  // Only for windows whose results are consecutive.
};

// Tap by tap.
void multiply_windows(const NodeScope& scope, PixelConvolution problem, const FilterPanels& panels);

// Whether Winograd's method gains on so many results of a 3x3 window with unit strides.
bool suits_squares(int64_t images, int64_t height, int64_t width);
// Its differences turn infinity into NaN, and can overflow. So it returns false if any sum is not
// finite, and multiply_windows must then make the result; the addend must not be `y`.
bool multiply_squares(const NodeScope& scope, const PixelConvolution& problem,
                      const FilterPanels& transformed);

}  // namespace onnx_light
