// Convolution reads its input from a staged copy. It holds the padding, and each row is dealt out
// into one phase per step of the stride. So every tap of every window, whatever the rank, stride
// and dilation, reads consecutive elements for consecutive outputs, and checks nothing.
#pragma once

#include "kernels/convolution/staging_loops.h"
#include "kernels/convolution/window.h"

namespace onnx_light {

// The axis along which vectors lie: the last, unless nothing happens along it.
int64_t row_axis(const Window& window);
RowLayout row_layout(const Window& window);
// Where in a staged row the window's tap at `index` along it reads for the first output.
int64_t tap_in_row(const Window& window, const RowLayout& row, int64_t index);

class Staging {
 public:
  // The window must have at least one output.
  explicit Staging(const Window& window);

  const StagedLayout& layout() const { return layout_; }
  // For staging only what so many output rows read, with the planes that much closer together.
  // Its `plane_size` serves every band that is no higher. The window must have at most two axes.
  StagedLayout band(int64_t first_row, int64_t rows) const;

 private:
  Tensor tables_;
  StagedLayout layout_;
};

// The elements to allocate for so many consecutive planes; vectors hang over the last one's end.
inline int64_t staged_size(const StagedLayout& layout, int64_t planes) {
  return checked_add(checked_mul(planes, layout.plane_size), kMostLanes);
}

}  // namespace onnx_light
