// Convolution and pooling read their input from a staged copy. It holds the padding, and each row
// is dealt out into one phase per step of the stride. So every tap of every window, whatever the
// rank, stride and dilation, reads consecutive elements for consecutive outputs, and checks
// nothing.
#pragma once

#include "kernels/convolution/staging_loops.h"
#include "kernels/convolution/window.h"

namespace onnx_light {

class Staging {
 public:
  // The window must have at least one output.
  explicit Staging(const Window& window);

  const StagedLayout& layout() const { return layout_; }
  // The elements to allocate for so many consecutive planes.
  int64_t size(int64_t planes) const {
    return checked_add(checked_mul(planes, layout_.plane_size()), kStagingSlack);
  }

 private:
  Tensor tables_;
  StagedLayout layout_;
};

// Stages the planes [begin, end) of `x` one by one, each while it is in the cache, and slides over
// it to make its planes of `y`, of which there may be several.
template <class T>
void slide_planes(Isa isa, const Staging& staging, const Tensor& x, int64_t begin, int64_t end,
                  T padding, FunctionRef<SlideOptions<T>(int64_t output_plane)> options, Tensor& y);

}  // namespace onnx_light
