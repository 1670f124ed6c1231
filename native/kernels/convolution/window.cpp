#include "kernels/convolution/window.h"

#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

enum AutoPad { kNotSet, kSameUpper, kSameLower, kValid };

// Far beyond any real model, and small enough that no sum or product of two can overflow.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

Shape per_axis(const Node& node, const char* name, int64_t count, int64_t lowest) {
  const Shape& given = node.get_ints(name);
  if (given.empty()) return Shape::filled(count, lowest);
  OL_CHECK(given.size() == count, name, " must have ", count, " values, not ", given.size());
  for (int64_t value : given) {
    OL_CHECK(value >= lowest && value <= kLargestAttribute, name, " is out of range: ", given);
  }
  return given;
}

AutoPad auto_pad(const Node& node) {
  return AutoPad(node.get_choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

// The larger half goes to the end for SAME_UPPER, and to the start otherwise.
void split_padding(Window& window, int64_t axis, int64_t total, AutoPad mode) {
  window.pads_before[axis] = mode == kSameUpper ? total / 2 : total - total / 2;
  window.pads_after[axis] = total - window.pads_before[axis];
}

}  // namespace

Window::Window(const Node& node, const Shape& kernel_shape) : kernel(kernel_shape) {
  const int64_t count = kernel.size();
  for (int64_t size : kernel) {
    OL_CHECK(size >= 1 && size <= kLargestAttribute, "the kernel's shape is invalid: ", kernel);
  }
  const Shape& declared = node.get_ints("kernel_shape");
  OL_CHECK(declared.empty() || declared == kernel, "kernel_shape is ", declared,
           ", but the weights have ", kernel);
  strides = per_axis(node, "strides", count, 1);
  dilations = per_axis(node, "dilations", count, 1);
  const bool is_explicit = auto_pad(node) == kNotSet;
  const Shape pads =
      is_explicit ? per_axis(node, "pads", 2 * count, 0) : Shape::filled(2 * count, 0);
  pads_before = pads.slice(0, count);
  pads_after = pads.slice(count, 2 * count);
}

Window Window::sliding(const Node& node, const Shape& input, const Shape& kernel) {
  OL_CHECK(kernel.size() == input.size(), "a kernel of shape ", kernel, " does not fit ",
           input.size(), " spatial axes");
  Window w(node, kernel);
  w.input = input;
  const AutoPad mode = auto_pad(node);
  const bool rounds_up = mode == kNotSet && node.get_int("ceil_mode", 0);
  for (int64_t axis = 0; axis < w.rank(); ++axis) {
    const int64_t stride = w.strides[axis];
    if (mode == kSameUpper || mode == kSameLower) {
      const int64_t count = ceil_div(input[axis], stride);
      const int64_t reach = checked_add((count - 1) * stride, w.extent(axis));
      split_padding(w, axis, std::max<int64_t>(0, reach - input[axis]), mode);
      w.output.push_back(count);
      continue;
    }
    const int64_t padded = checked_add(input[axis], w.pads_before[axis] + w.pads_after[axis]);
    const int64_t slack = padded - w.extent(axis) + (rounds_up ? stride - 1 : 0);
    OL_CHECK(slack >= -stride, "a window of ", w.extent(axis), " does not fit the padded size ",
             padded);
    int64_t count = slack < 0 ? 0 : slack / stride + 1;
    // Rounding up adds no window that starts in the padding at the end.
    if (rounds_up && count > 0 && (count - 1) * stride >= input[axis] + w.pads_before[axis])
      --count;
    w.output.push_back(count);
  }
  return w;
}

Window Window::transposed(const Node& node, const Shape& input, const Shape& kernel) {
  const int64_t rank = input.size();
  OL_CHECK(kernel.size() == rank, "a kernel of shape ", kernel, " does not fit ", rank,
           " spatial axes");
  Window w(node, kernel);
  w.output = input;
  const AutoPad mode = auto_pad(node);
  const Shape extra = per_axis(node, "output_padding", rank, 0);
  Shape wanted = node.get_ints("output_shape");
  if (wanted.size() == rank + 2) wanted = wanted.slice(2, rank + 2);
  OL_CHECK(wanted.empty() || wanted.size() == rank, "output_shape must have ", rank, " values");
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t full =
        checked_add(checked_mul(input[axis] - 1, w.strides[axis]), extra[axis] + w.extent(axis));
    int64_t size = full - w.pads_before[axis] - w.pads_after[axis];
    if (!wanted.empty() || mode == kSameUpper || mode == kSameLower) {
      size = wanted.empty() ? checked_mul(input[axis], w.strides[axis]) : wanted[axis];
      OL_CHECK(size >= 0, "output_shape is negative: ", wanted);
      // A result larger than the windows reach grows at its end.
      split_padding(w, axis, std::max<int64_t>(0, full - size), mode);
    }
    OL_CHECK(size >= 0, "the pads are larger than the result, which has ", full, " along axis ",
             axis);
    w.input.push_back(size);
  }
  return w;
}

bool Window::is_pointwise() const {
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (kernel[axis] != 1 || strides[axis] != 1) return false;
  }
  return input == output;
}

Shape spatial_shape(const Shape& shape) {
  OL_CHECK(shape.size() >= 3, "expected a shape like N x C x D1 x ..., not ", shape);
  return shape.slice(2, shape.size());
}

Shape with_batch(int64_t batch, int64_t channels, const Shape& spatial) {
  Shape shape{batch, channels};
  shape.append(spatial);
  return shape;
}

Shape channels_first_shape(const Shape& shape) {
  OL_CHECK(shape.size() >= 3, "expected a shape like N x D1 x ... x C, not ", shape);
  return with_batch(shape[0], shape.back(), shape.slice(1, shape.size() - 1));
}

Shape channels_last_shape(const Shape& shape) {
  Shape result = spatial_shape(shape);
  result.insert(0, shape[0]), result.push_back(shape[1]);
  return result;
}

Shape to_first_order(int64_t rank) { return channels_first_shape(axis_range(0, rank)); }
Shape to_last_order(int64_t rank) { return channels_last_shape(axis_range(0, rank)); }

}  // namespace onnx_light
