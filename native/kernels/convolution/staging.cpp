#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

// Where in the input plane the staged row at `index` comes from.
int64_t source_of(const Window& w, const Shape& index) {
  int64_t offset = 0;
  bool is_padding = false;
  for (int64_t axis = 0; axis + 1 < w.rank(); ++axis) {
    if (index[axis] % w.strides[axis] >= w.extent(axis)) return kUnreadRow;
    const int64_t at = index[axis] - w.pads_before[axis];
    is_padding |= at < 0 || at >= w.input[axis];
    offset = offset * w.input[axis] + at;
  }
  return is_padding ? kPaddingRow : offset * w.input.back();
}

}  // namespace

Staging::Staging(const Window& w) {
  const int64_t last = w.rank() - 1, stride = w.strides[last];
  const int64_t phases = std::min(stride, w.extent(last));
  const int64_t phase_width = w.output[last] + (w.extent(last) - 1) / stride;
  Shape padded;
  for (int64_t axis = 0; axis < last; ++axis) {
    padded.push_back(checked_add(checked_mul(w.output[axis] - 1, w.strides[axis]), w.extent(axis)));
  }
  const int64_t rows = padded.product(), output_rows = w.output.product(0, last);
  const int64_t tap_count = w.kernel.product();
  padded.push_back(checked_mul(phases, phase_width));
  checked_mul(rows, padded.back());
  const Shape pitches = contiguous_strides(padded);

  tables_ = Tensor(DType::Int64, {checked_add(rows, checked_add(output_rows, tap_count))});
  int64_t *sources = tables_.data<int64_t>(), *starts = sources + rows,
          *taps = starts + output_rows;
  Shape index = Shape::filled(w.rank(), 0);
  for (int64_t row = 0; row < rows; ++row, advance(index, padded, last)) {
    sources[row] = source_of(w, index);
  }
  for (int64_t row = 0; row < output_rows; ++row, advance(index, w.output, last)) {
    starts[row] = 0;
    for (int64_t axis = 0; axis < last; ++axis)
      starts[row] += index[axis] * w.strides[axis] * pitches[axis];
  }
  for (int64_t tap = 0; tap < tap_count; ++tap, advance(index, w.kernel, w.rank())) {
    const int64_t column = index[last] * w.dilations[last];
    taps[tap] = column % stride * phase_width + column / stride;
    for (int64_t axis = 0; axis < last; ++axis)
      taps[tap] += index[axis] * w.dilations[axis] * pitches[axis];
  }
  layout_ = {rows,        sources,     w.input[last],  w.pads_before[last], stride, phases,
             phase_width, output_rows, w.output[last], tap_count,           starts, taps};
}

template <class T>
void slide_planes(Isa isa, const Staging& staging, const Tensor& x, int64_t begin, int64_t end,
                  T padding, FunctionRef<SlideOptions<T>(int64_t)> options, Tensor& y) {
  const StagedLayout& layout = staging.layout();
  const int64_t multiplier = y.dim(1) / x.dim(1), input_size = x.shape().product(2, x.rank());
  const int64_t output_size = layout.output_rows * layout.output_width;
  // Zeroed, because lanes past a row's end compute on whatever is there, and subnormals are slow.
  Tensor staged = Tensor::zeros(dtype_of<T>, {staging.size(1)});
  for (int64_t plane = begin; plane < end; ++plane) {
    OL_SIMD(isa, stage_plane<T>)(layout, x.data<T>() + plane * input_size, padding,
                                 staged.data<T>());
    for (int64_t made = plane * multiplier; made < (plane + 1) * multiplier; ++made) {
      OL_SIMD(isa, slide<T>)(layout, staged.data<T>(), options(made),
                             y.data<T>() + made * output_size);
    }
  }
}

template void slide_planes(Isa, const Staging&, const Tensor&, int64_t, int64_t, float,
                           FunctionRef<SlideOptions<float>(int64_t)>, Tensor&);
template void slide_planes(Isa, const Staging&, const Tensor&, int64_t, int64_t, double,
                           FunctionRef<SlideOptions<double>(int64_t)>, Tensor&);

}  // namespace onnx_light
