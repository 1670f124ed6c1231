#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

// Where in the input plane the staged row at `index` comes from.
int64_t source_of(const Window& w, const Shape& index, int64_t last) {
  int64_t offset = 0;
  bool is_padding = false;
  for (int64_t axis = 0; axis < last; ++axis) {
    if (index[axis] % w.strides[axis] >= w.extent(axis)) return kUnreadRow;
    const int64_t at = index[axis] - w.pads_before[axis];
    is_padding |= at < 0 || at >= w.input[axis];
    offset = offset * w.input[axis] + at;
  }
  return is_padding ? kPaddingRow : offset * w.input[last];
}

// An odd number of cache lines, so that one row of many planes does not crowd a few cache sets.
int64_t plane_size(int64_t rows, const RowLayout& row) {
  return checked_mul(rows, row.pitch()) | kMostLanes;
}

}  // namespace

int64_t row_axis(const Window& w) {
  int64_t axis = w.rank() - 1;
  while (axis > 0 && w.input[axis] == 1 && w.output[axis] == 1 && w.kernel[axis] == 1 &&
         w.pads_before[axis] == 0) {
    --axis;
  }
  return axis;
}

RowLayout row_layout(const Window& w) {
  const int64_t axis = row_axis(w), stride = w.output[axis] == 1 ? 1 : w.strides[axis];
  const int64_t phases = std::min(stride, w.extent(axis));
  const int64_t width = checked_add(w.output[axis], (w.extent(axis) - 1) / stride);
  const int64_t pitch = round_up(width, kMostLanes);
  checked_mul(pitch, stride);
  return {w.input[axis], w.output[axis], w.pads_before[axis], stride, phases, width, pitch};
}

int64_t tap_in_row(const Window& w, const RowLayout& row, int64_t index) {
  const int64_t column = index * w.dilations[row_axis(w)];
  return column % row.stride * row.phase_pitch + column / row.stride;
}

Staging::Staging(const Window& w) {
  const int64_t last = row_axis(w);
  const RowLayout row = row_layout(w);
  Shape padded;
  for (int64_t axis = 0; axis < last; ++axis) {
    padded.push_back(checked_add(checked_mul(w.output[axis] - 1, w.strides[axis]), w.extent(axis)));
  }
  const int64_t rows = padded.product(), output_rows = w.output.product(0, last);
  const int64_t tap_count = w.kernel.product(), size = plane_size(rows, row);
  padded.push_back(row.pitch());
  const Shape pitches = contiguous_strides(padded);

  tables_ = Tensor(DType::Int64, {checked_add(rows, checked_add(output_rows, tap_count))});
  int64_t *sources = tables_.data<int64_t>(), *starts = sources + rows,
          *taps = starts + output_rows;
  Shape index = Shape::filled(w.rank(), 0);
  const auto row_at = [&](const Shape& steps) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < last; ++axis) offset += index[axis] * steps[axis] * pitches[axis];
    return offset;
  };
  for (int64_t r = 0; r < rows; ++r, advance(index, padded, last)) {
    sources[r] = source_of(w, index, last);
  }
  for (int64_t r = 0; r < output_rows; ++r, advance(index, w.output, last)) {
    starts[r] = row_at(w.strides);
  }
  for (int64_t tap = 0; tap < tap_count; ++tap, advance(index, w.kernel, w.rank())) {
    taps[tap] = row_at(w.dilations) + tap_in_row(w, row, index[last]);
  }
  layout_ = {row, rows, sources, w.input.product(), size, output_rows, tap_count, starts, taps};
}

StagedLayout Staging::band(int64_t first_row, int64_t rows) const {
  StagedLayout band = layout_;
  const int64_t pitch = band.row.pitch();
  band.sources += band.starts[first_row] / pitch;
  band.rows = (band.starts[rows - 1] + band.taps[band.tap_count - 1]) / pitch + 1;
  band.output_rows = rows;
  band.plane_size = plane_size(band.rows, band.row);
  return band;
}

}  // namespace onnx_light
