// Pad and CenterCropPad.
#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

enum class Mode { Constant, Reflect, Edge, Wrap };

// `count` positions of a padded axis that read the input's first, first + step, ...
struct Run {
  static constexpr int64_t kConstant = -1;
  int64_t first, step, count;
};

// An axis is cropped to [skipped, skipped + kept), and then padded to `extent`.
struct PaddedAxis {
  int64_t skipped, kept, before, extent;
  int64_t stride;  // In the input.

  Run run_at(int64_t position, Mode mode) const {
    const int64_t index = position - before;
    if (index >= 0 && index < kept) return {skipped + index, 1, kept - index};
    const int64_t rest = index < 0 ? -index : extent - position;
    if (mode == Mode::Constant) return {Run::kConstant, 0, rest};
    if (mode == Mode::Edge || kept == 1) return {skipped + (index < 0 ? 0 : kept - 1), 0, rest};
    const int64_t period = mode == Mode::Wrap ? kept : 2 * (kept - 1);
    const int64_t phase = (index % period + period) % period;
    if (phase < kept) return {skipped + phase, 1, std::min(rest, kept - phase)};
    return {skipped + period - phase, -1, std::min(rest, period - phase)};
  }
};

PaddedAxis pad_axis(int64_t size, int64_t stride, int64_t before, int64_t after, Mode mode) {
  const int64_t extent = checked_add(checked_add(size, before), after);
  OL_CHECK(extent >= 0, "pads of ", before, " and ", after, " exceed an axis of size ", size);
  const auto cropped = [&](int64_t pad) { return -std::min<int64_t>(std::max(pad, -size), 0); };
  const int64_t kept = std::max<int64_t>(size - cropped(before) - cropped(after), 0);
  OL_CHECK(mode == Mode::Constant || kept > 0 || extent == 0,
           "only the constant mode can pad an empty axis");
  return {cropped(before), kept, std::max<int64_t>(before, 0), extent, stride};
}

// Sees the result as matrices: columns are the last padded axis, and rows the axis before it.
class Padding {
 public:
  Padding(const Tensor& x, const PaddedAxis* axes, int64_t count, Mode mode, const char* constant,
          Tensor& y)
      : x_(x), y_(y), axes_(axes), count_(count), mode_(mode), constant_(constant) {}

  void run(const NodeScope& scope) const {
    const int64_t most_rows = kBandBytes / (row_width() * y_.item_size());
    scope.parallel_for(y_.size() / width(), width(), [&](int64_t begin, int64_t end) {
      const Mover mover(scope, y_);
      for_each_band(begin, end, columns().extent, most_rows,
                    [&](const Band& band) { write_band(mover, band); });
    });
  }

 private:
  const PaddedAxis& rows() const { return axes_[count_ - 2]; }
  const PaddedAxis& columns() const { return axes_[count_ - 1]; }
  int64_t width() const { return columns().stride; }
  int64_t row_width() const { return columns().extent * width(); }

  // Where a matrix starts in the input; negative if it is all constant.
  int64_t locate_matrix(int64_t matrix) const {
    int64_t position = 0;
    for (int64_t k = count_ - 3; k >= 0; matrix /= axes_[k--].extent) {
      const Run run = axes_[k].run_at(matrix % axes_[k].extent, mode_);
      if (run.first == Run::kConstant) return -1;
      position += run.first * axes_[k].stride;
    }
    return position;
  }

  void write_band(const Mover& mover, Band band) const {
    for (const int64_t stop = band.row + band.rows; band.row < stop; band.row += band.rows) {
      const int64_t matrix = locate_matrix(band.row / rows().extent);
      const Run run = rows().run_at(band.row % rows().extent, mode_);
      band.rows = std::min(run.count, stop - band.row);
      if (matrix < 0 || run.first == Run::kConstant) {
        mover.fill(constant_, element_at(y_, band.row * row_width() + band.begin * width()),
                   band.rows * (band.end - band.begin) * width());
      } else {
        write_rows(mover, band, matrix + run.first * rows().stride, run.step * rows().stride);
      }
    }
  }

  // The middle goes first: it walks memory in order, and leaves the borders' lines in the cache.
  void write_rows(const Mover& mover, const Band& band, int64_t first, int64_t row_step) const {
    const int64_t middle = std::min(std::max(columns().before, band.begin), band.end);
    write_columns(mover, {band.row, band.rows, middle, band.end}, first, row_step);
    write_columns(mover, {band.row, band.rows, band.begin, middle}, first, row_step);
  }

  void write_columns(const Mover& mover, const Band& band, int64_t first, int64_t row_step) const {
    for (int64_t column = band.begin, count; column < band.end; column += count) {
      const Run run = columns().run_at(column, mode_);
      count = std::min(run.count, band.end - column);
      char* target = element_at(y_, band.row * row_width() + column * width());
      if (run.first == Run::kConstant) {
        write_grid(mover, constant_, 0, 0, target, band.rows, count * width(), 1);
        continue;
      }
      const char* source = element_at(x_, first + run.first * width());
      if (run.step == 1) {
        mover.copy_rows(source, row_step, target, row_width(), band.rows, count * width());
      } else {
        write_grid(mover, source, row_step, run.step * width(), target, band.rows, count, width());
      }
    }
  }

  // Rows of `count` items, moved along whichever direction is longer.
  void write_grid(const Mover& mover, const char* source, int64_t row_step, int64_t item_step,
                  char* target, int64_t rows, int64_t count, int64_t item) const {
    const int64_t size = y_.item_size();
    if (rows > count) {
      for (int64_t i = 0; i < count; ++i) {
        mover.copy_rows(source + i * item_step * size, row_step, target + i * item * size,
                        row_width(), rows, item);
      }
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        mover.copy_rows(source + i * row_step * size, item_step, target + i * row_width() * size,
                        item, count, item);
      }
    }
  }

  const Tensor& x_;
  Tensor& y_;
  const PaddedAxis* axes_;
  int64_t count_;
  Mode mode_;
  const char* constant_;
};

// `pads` has the amounts before each of `axes`, then those after; a negative one crops.
Tensor pad(const NodeScope& scope, const Tensor& x, const Shape& axes, const Shape& pads, Mode mode,
           const char* constant) {
  Shape before = Shape::filled(x.rank(), 0), after = before;
  int64_t last_padded = -1;
  for (int64_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i], after[axes[i]] = pads[axes.size() + i];
    if (before[axes[i]] || after[axes[i]]) last_padded = std::max(last_padded, axes[i]);
  }
  if (last_padded < 0) return x;

  // The first entry stands for leading axes that are not padded, so that there are always rows.
  Scratch<PaddedAxis> padded(x.rank() + 1);
  padded[0] = {0, 1, 0, 1, x.size()};
  int64_t count = 1;
  Shape shape = x.shape();
  const Shape strides = contiguous_strides(shape);
  for (int64_t k = 0; k <= last_padded; ++k) {
    if (count == 1 && !before[k] && !after[k]) {
      padded[0] = pad_axis(padded[0].extent * shape[k], strides[k], 0, 0, mode);
    } else {
      padded[count] = pad_axis(shape[k], strides[k], before[k], after[k], mode);
      shape[k] = padded[count++].extent;
    }
  }
  Tensor y(x.dtype(), shape);
  if (y.size() > 0) Padding(x, padded.data(), count, mode, constant, y).run(scope);
  return y;
}

void run_pad(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const auto mode =
      static_cast<Mode>(ctx.node().get_choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Shape pads = ints_argument(ctx, "pads", 1, 11);
  const Shape axes =
      ctx.has_input(3) ? normalize_axes(ctx.input(3).to_ints(), x.rank()) : all_axes(x.rank());
  OL_CHECK(pads.size() == 2 * axes.size(), "pads ", pads, " must have two entries for each of ",
           axes.size(), " axes");
  Tensor constant;
  if (ctx.opset() < 11) {
    constant = Tensor::scalar(x.dtype(), ctx.node().get_float("value", 0));
  } else if (ctx.has_input(2) && mode == Mode::Constant) {
    constant = ctx.input(2);
    require_same_type(x, constant, "constant_value");
    OL_CHECK(constant.size() == 1, "constant_value must be a scalar, not ", constant.shape());
  }
  const char* element = constant.defined() ? constant.raw() : zero_element(x.dtype());
  ctx.set_output(0, pad(ctx, x, axes, pads, mode, element));
}

void run_center_crop_pad(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Shape wanted = ctx.input(1).to_ints();
  const Shape axes = ctx.node().has("axes") ? normalize_axes(ctx.node().get_ints("axes"), x.rank())
                                            : all_axes(x.rank());
  OL_CHECK(wanted.size() == axes.size(), "shape ", wanted, " does not suit axes ", axes);
  Shape pads = Shape::filled(2 * axes.size(), 0);
  for (int64_t i = 0; i < axes.size(); ++i) {
    OL_CHECK(wanted[i] >= 0, "shape ", wanted, " has a negative dimension");
    const int64_t change = wanted[i] - x.shape()[axes[i]];
    pads[i] = change / 2;
    pads[axes.size() + i] = change - change / 2;
  }
  ctx.set_output(0, pad(ctx, x, axes, pads, Mode::Constant, zero_element(x.dtype())));
}

OL_REGISTER(KernelDef("Pad", 2).types(kAllTypes).parallel().run(run_pad));
OL_REGISTER(KernelDef("CenterCropPad", 18).types(kAllTypes).parallel().run(run_center_crop_pad));

}  // namespace
}  // namespace onnx_light
