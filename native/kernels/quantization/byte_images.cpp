#include "kernels/quantization/byte_images.h"

#include <algorithm>
#include <cstring>

#include "kernels/quantization/byte_product.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {

Tensor to_channels_last(const NodeScope& scope, const Tensor& x) {
  spatial_shape(x.shape());  // Raises unless there are some.
  return move_axis(scope, x, 1, x.rank() - 1);
}

Tensor to_channels_first(const NodeScope& scope, const Tensor& x) {
  return move_axis(scope, x, x.rank() - 1, 1);
}

PaddedImages::PaddedImages(const NodeScope& scope, const Tensor& x, const Window& w, uint8_t border)
    : window_(w), values_(x) {
  Shape shape = x.shape();
  const int64_t last = w.rank() - 1;
  for (int64_t axis = 0; axis <= last; ++axis) {
    const int64_t reach = checked_add((w.output[axis] - 1) * w.strides[axis], w.extent(axis));
    shape[axis + 1] = std::max(reach, w.pads_before[axis] + w.input[axis]);
  }
  if (shape == x.shape()) return;
  slack_ = kByteSlack;
  values_ = Tensor(x.dtype(), {checked_add(shape.product(), slack_)}).view(0, shape);
  const int64_t channels = shape.back(), width = shape[last + 1] * channels;
  const int64_t before = w.pads_before[last] * channels, inside = w.input[last] * channels;
  scope.parallel_for(shape.product(0, last + 1), width / 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t source = 0, stride = 1, rest = row;
      bool is_inside = inside > 0;
      for (int64_t axis = last - 1; axis >= 0; rest /= shape[axis + 1], stride *= w.input[axis--]) {
        const int64_t position = rest % shape[axis + 1] - w.pads_before[axis];
        is_inside &= position >= 0 && position < w.input[axis];
        source += position * stride;
      }
      char* target = values_.raw() + row * width;
      if (!is_inside) {
        std::memset(target, border, width);
        continue;
      }
      std::memset(target, border, before);
      std::memcpy(target + before, x.raw() + (source + rest * stride) * inside, inside);
      std::memset(target + before + inside, border, width - before - inside);
    }
  });
}

Tensor PaddedImages::offsets(const Shape& counts, const Shape& steps, bool of_each_image) const {
  const Shape strides = contiguous_strides(values_.shape());
  const int64_t images = of_each_image ? values_.dim(0) : 1;
  Tensor result(DType::Int64, {checked_mul(images, counts.product())});
  if (result.size() == 0) return result;
  // Each axis, from the last on, repeats what there is so far.
  int64_t *out = result.raw<int64_t>(), filled = 1;
  out[0] = 0;
  for (int64_t axis = counts.size() - 1; axis >= -1; --axis) {
    const int64_t count = axis < 0 ? images : counts[axis];
    const int64_t step = strides[axis + 1] * (axis < 0 ? 1 : steps[axis]);
    for (int64_t i = 1; i < count; ++i) {
      for (int64_t j = 0; j < filled; ++j) out[i * filled + j] = out[j] + i * step;
    }
    filled *= count;
  }
  return result;
}

Tensor PaddedImages::corners() const { return offsets(window_.output, window_.strides, true); }

Tensor PaddedImages::tap_rows() const {
  Shape counts = window_.kernel;
  counts.back() = 1;
  return offsets(counts, window_.dilations, false);
}

}  // namespace onnx_light
