// Resize and Upsample, an output row at a time. The axes before the last resized one choose input
// rows and blend them into one; that axis then resamples within it, in the first-level cache.
#include "core/kernel.h"
#include "kernels/image/resize_axes.h"
#include "kernels/image/taps.h"

namespace onnx_light {
namespace {

// From this many unchanged elements after the last resized axis, they are a row of their own.
constexpr int64_t kLongInner = 64;

// A resize as a mapping between two matrices.
class RowMap {
 public:
  RowMap(const ResizeRules& rules, const ResizedAxis* axes, int64_t rank) {
    int64_t inner = 1;
    while (axes[rank - 1].is_unchanged()) inner *= axes[--rank].input;
    const ResizedAxis last = inner < kLongInner ? axes[--rank] : ResizedAxis{1, 1};
    input_width = last.input * inner, output_width = last.output * inner;
    require_tap_range(input_width);
    if (inner < kLongInner) within = AxisTaps(rules, last, inner);
    int64_t input_rows = 1;
    for (; rank > 0 && !all_unchanged(axes, rank); --rank) {
      if (leading_count_ == kMostAxes) unsupported("resizing axes more than ", kMostAxes, " apart");
      leading_[leading_count_] = AxisTaps(rules, axes[rank - 1], 1);
      row_taps = checked_mul(row_taps, leading_[leading_count_].count);
      input_lengths_[leading_count_++] = axes[rank - 1].input;
      input_rows *= axes[rank - 1].input;
    }
    for (; rank > 0; --rank) input_rows *= axes[rank - 1].input;
    require_tap_range(input_rows);
  }

  // Lists the `row_taps` input rows of an output row. False if it is outside the region.
  template <class T>
  bool sources(int64_t row, int32_t* rows, T* weights) const {
    int64_t listed = 1, stride = 1;
    rows[0] = 0, weights[0] = 1;
    for (int64_t i = 0; i < leading_count_; stride *= input_lengths_[i++]) {
      const AxisTaps& axis = leading_[i];
      const int64_t at = row % axis.points;
      if (axis.is_outside.raw<bool>()[at]) return false;
      for (int64_t tap = axis.count - 1; tap >= 0; --tap) {
        for (int64_t j = 0, k = tap * axis.points + at; j < listed; ++j) {
          rows[tap * listed + j] = rows[j] + axis.offsets.raw<int32_t>()[k] * stride;
          weights[tap * listed + j] = weights[j] * axis.weights.raw<double>()[k];
        }
      }
      listed *= axis.count, row /= axis.points;
    }
    for (int64_t j = 0; j < listed; ++j) rows[j] += row * stride;
    return true;
  }

  int64_t input_width, output_width, row_taps = 1;
  AxisTaps within;  // It has no points if rows keep their length.

 private:
  static constexpr int64_t kMostAxes = 8;

  static bool all_unchanged(const ResizedAxis* axes, int64_t count) {
    while (count > 0 && axes[count - 1].is_unchanged()) --count;
    return count == 0;
  }

  AxisTaps leading_[kMostAxes];  // Innermost first.
  int64_t input_lengths_[kMostAxes], leading_count_ = 0;
};

// Gives the extrapolation value to a whole row, or to those of its elements that are outside.
void extrapolate(const RowMap& map, bool whole_row, const Tensor& value, char* row) {
  if (whole_row) return fill_elements(value.dtype(), value.raw(), row, map.output_width);
  for (int64_t i = 0; i < map.output_width; ++i) {
    if (!map.within.is_outside.raw<bool>()[i]) continue;
    copy_elements(value.dtype(), value.raw(), row + i * value.item_size(), 1);
  }
}

void pick_nearest(const Context& ctx, const RowMap& map, const Tensor& x, const Tensor& outside,
                  Tensor& y) {
  const int64_t width = map.output_width, bytes = width * y.item_size();
  const int64_t input_bytes = map.input_width * x.item_size();
  ctx.parallel_for(y.size() / width, width, [&](int64_t begin, int64_t end) {
    int32_t source, previous = -1;
    float weight;
    for (int64_t row = begin; row < end; ++row, previous = source) {
      char* out = y.raw() + row * bytes;
      if (!map.sources(row, &source, &weight)) {
        extrapolate(map, true, outside, out), source = -1;
      } else if (source == previous) {
        copy_elements(x.dtype(), out - bytes, out, width);
      } else if (map.within.points == 0) {
        copy_elements(x.dtype(), x.raw() + source * input_bytes, out, width);
      } else {
        pick_elements(ctx.isa(), x.dtype(), x.raw() + source * input_bytes, map.input_width,
                      map.within.offsets.raw<int32_t>(), width, out);
        if (map.within.has_outside) extrapolate(map, false, outside, out);
      }
    }
  });
}

template <class T>
void interpolate(const Context& ctx, const RowMap& map, const T* x, const Tensor& outside,
                 Tensor& y) {
  const TapLoops<T> loops = tap_loops<T>(ctx.isa());
  const int64_t width = map.output_width;
  const bool resamples = map.within.points > 0;
  const Tensor weights = resamples ? ctx.cast(map.within.weights, dtype_of<T>) : Tensor();
  const Taps<T> within = {map.within.offsets.raw<int32_t>(), weights.raw<T>(), map.within.count,
                          width, width};
  ctx.parallel_for(
      y.size() / width, std::max(width, map.input_width), [&](int64_t begin, int64_t end) {
        Scratch<int32_t> rows(map.row_taps);
        Scratch<T> row_weights(map.row_taps), blended(resamples ? map.input_width : 0);
        for (int64_t row = begin; row < end; ++row) {
          T* out = y.raw<T>() + row * width;
          const bool is_inside = map.sources(row, rows.data(), row_weights.data());
          if (is_inside) {
            loops.blend(x, map.input_width, {rows.data(), row_weights.data(), map.row_taps, 1, 1},
                        resamples ? blended.data() : out);
            if (resamples) loops.gather(blended.data(), map.input_width, within, out);
          }
          if (!is_inside || map.within.has_outside) {
            extrapolate(map, !is_inside, outside, reinterpret_cast<char*>(out));
          }
        }
      });
}

// From DOUBLE: to the nearest integer, and to the ends of the type's range beyond them.
Tensor round_and_saturate(const Context& ctx, Tensor values, DType type) {
  const int bits = bit_width(type) - kSigned.contains(type);
  const double limit = __builtin_ldexp(1, bits), lowest = kSigned.contains(type) ? -limit : 0;
  const double highest = __builtin_floor(__builtin_nextafter(limit, 0));
  ctx.parallel_for(values.size(), [&](int64_t begin, int64_t end) {
    for (double* v = values.raw<double>() + begin; v < values.raw<double>() + end; ++v) {
      *v = std::min(highest, std::max(lowest, __builtin_rint(*v)));
    }
  });
  return ctx.cast(values, type);
}

Tensor extrapolation_value(const Context& ctx, DType type) {
  const double value = ctx.node().get_float("extrapolation_value", 0);
  if (kIntegers.contains(type))
    return round_and_saturate(ctx, Tensor::scalar(DType::Double, value), type);
  if (type == DType::String) return Tensor(type, {});
  if (!kComplex.contains(type)) return Tensor::scalar(type, value);
  const Tensor real =
      Tensor::scalar(type == DType::Complex64 ? DType::Float : DType::Double, value);
  Tensor number = Tensor::zeros(type, {});
  copy_elements(real.dtype(), real.raw(), number.raw(), 1);
  return number;
}

Tensor resized(const Context& ctx, const ResizeRules& rules, const RowMap& map,
               const Shape& shape) {
  const Tensor& x = ctx.input(0);
  const bool is_nearest = rules.mode == ResizeRules::Mode::Nearest;
  const DType type = is_nearest ? x.dtype() : interpolation_type(x.dtype());
  const Tensor outside = rules.coordinates == ResizeRules::Coordinates::CropAndResize
                             ? extrapolation_value(ctx, type)
                             : Tensor();
  Tensor y(type, shape);
  if (is_nearest) return pick_nearest(ctx, map, x, outside, y), y;
  const Tensor wide = ctx.cast(x, type);
  dispatch<float, double>(type,
                          [&]<class T>() { interpolate(ctx, map, wide.raw<T>(), outside, y); });
  return kIntegers.contains(x.dtype()) ? round_and_saturate(ctx, y, x.dtype())
                                       : ctx.cast(y, x.dtype());
}

class Resize : public Kernel {
 public:
  explicit Resize(Setup& setup) : rules_(setup.node()) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    Scratch<ResizedAxis> axes(x.rank());
    read_resized_axes(ctx, rules_, axes.data());
    Shape shape;
    bool is_unchanged = true;
    for (int64_t i = 0; i < x.rank(); ++i) {
      shape.push_back(axes[i].output);
      is_unchanged &= axes[i].is_unchanged();
    }
    if (is_unchanged) return ctx.set_output(0, x);
    if (shape.product() == 0) return ctx.set_output(0, Tensor(x.dtype(), shape));
    ctx.set_output(0, resized(ctx, rules_, RowMap(rules_, axes.data(), x.rank()), shape));
  }

 private:
  ResizeRules rules_;
};

constexpr TypeSet kTypes = kNumbers | kComplex | DType::Bool | DType::String;

OL_REGISTER(KernelDef("Resize", 10).types(kTypes).parallel().create<Resize>());
OL_REGISTER(KernelDef("Upsample", 7).types(kTypes).parallel().create<Resize>());

}  // namespace
}  // namespace onnx_light
