// Resize and Upsample, a few output rows at a time. The axes before the last resized one choose
// input rows and blend them into one; that axis then resamples within it, in the first-level cache.
#include "core/kernel.h"
#include "kernels/image/resize_axes.h"
#include "kernels/image/taps.h"

namespace onnx_light {
namespace {

// From this many unchanged elements after the last resized axis, they are a row of their own.
constexpr int64_t kLongInner = 64;

// The most rows that are blended before they are resampled: enough for the stores to have retired.
constexpr int64_t kBandRows = 12;

// A resize as the same mapping between the matrices of many planes.
struct PlaneMap {
  int64_t input_rows, input_width, output_width;
  AxisTaps rows;
  AxisTaps columns;  // It has no points if each row keeps its elements.

  // Calls body(plane, row, count) for bands of output rows that cover the rows [begin, end).
  void for_each_band(int64_t begin, int64_t end,
                     FunctionRef<void(int64_t, int64_t, int64_t)> body) const {
    while (begin < end) {
      const int64_t row = begin % rows.points;
      const int64_t count = std::min(kBandRows, std::min(rows.points - row, end - begin));
      body(begin / rows.points, row, count);
      begin += count;
    }
  }
};

// At least one of the axes changes.
PlaneMap map_planes(const ResizeRules& rules, const ResizedAxis* first, const ResizedAxis* end) {
  while (first->is_unchanged()) ++first;
  int64_t inner = 1;
  while (end[-1].is_unchanged()) inner *= (--end)->input;
  const bool resamples = inner < kLongInner;
  const ResizedAxis last = resamples ? *--end : ResizedAxis{1, 1};
  PlaneMap map = {1, last.input * inner, last.output * inner, AxisTaps(rules, {1, 1}, 1),
                  AxisTaps(rules, last, resamples ? inner : 0)};
  for (; first < end; ++first) {
    require_tap_range(map.input_rows *= first->input);
    map.rows = AxisTaps(map.rows, AxisTaps(rules, *first, 1), first->input);
  }
  return map;
}

// Gives the extrapolation value to the elements of a band that are outside the region.
void extrapolate(const PlaneMap& map, int64_t row, int64_t count, const Tensor& value, void* band) {
  if (!map.rows.has_outside && !map.columns.has_outside) return;
  char* out = static_cast<char*>(band);
  for (; count > 0; --count, ++row) {
    for (int64_t i = 0; i < map.output_width; ++i, out += value.item_size()) {
      if (map.rows.is_outside.raw<bool>()[row] ||
          (map.columns.has_outside && map.columns.is_outside.raw<bool>()[i])) {
        copy_elements(value.dtype(), value.raw(), out, 1);
      }
    }
  }
}

// The enlargement in feature pyramids and decoders, which needs no table.
bool doubles_columns(const PlaneMap& map) {
  const int32_t* offsets = map.columns.offsets.raw<int32_t>();
  int64_t i = 0;
  while (i < map.columns.points && offsets[i] == i / 2) ++i;
  return i == 2 * map.input_width && i == map.output_width;
}

void pick_nearest(const Context& ctx, const PlaneMap& map, const Tensor& x, const Tensor& outside,
                  Tensor& y) {
  const DType type = x.dtype();
  const int64_t width = map.output_width, bytes = width * y.item_size();
  const int64_t input_bytes = map.input_width * x.item_size();
  const Isa isa = ctx.isa();
  const bool doubles = x.item_size() == 4 && doubles_columns(map);
  const auto write_rows = [&](const char* in, int64_t copies, char* out) {
    if (doubles) {
      return OL_SIMD(isa, double_words)(reinterpret_cast<const float*>(in), map.input_width, copies,
                                        reinterpret_cast<float*>(out));
    }
    map.columns.points ? pick_elements(isa, type, in, map.input_width,
                                       map.columns.offsets.raw<int32_t>(), width, out)
                       : copy_elements(type, in, out, width);
    for (int64_t i = 1; i < copies; ++i) copy_elements(type, out, out + i * bytes, width);
  };
  const auto pick = [&](int64_t plane, int64_t row, int64_t count) {
    const int32_t* sources = map.rows.offsets.raw<int32_t>() + row;
    char* const band = y.raw() + (plane * map.rows.points + row) * bytes;
    for (int64_t first = 0, end = 0; first < count; first = end) {
      while (end < count && sources[end] == sources[first]) ++end;
      write_rows(x.raw() + (plane * map.input_rows + sources[first]) * input_bytes, end - first,
                 band + first * bytes);
    }
    extrapolate(map, row, count, outside, band);
  };
  ctx.parallel_for(y.size() / width, width,
                   [&](int64_t begin, int64_t end) { map.for_each_band(begin, end, pick); });
}

template <class T>
void interpolate(const Context& ctx, const PlaneMap& map, const T* x, const Tensor& outside,
                 Tensor& y) {
  const TapLoops<T> loops = tap_loops<T>(ctx.isa());
  const int64_t width = map.output_width, input_width = map.input_width;
  const bool resamples = map.columns.points > 0;
  const Tensor row_weights = ctx.cast(map.rows.weights, dtype_of<T>);
  const Tensor column_weights = ctx.cast(map.columns.weights, dtype_of<T>);
  const Taps<T> columns = {map.columns.offsets.raw<int32_t>(), column_weights.raw<T>(),
                           map.columns.count, width, width};
  ctx.parallel_for(y.size() / width, std::max(width, input_width), [&](int64_t begin, int64_t end) {
    Scratch<T> blended(resamples ? std::min(kBandRows, map.rows.points) * input_width : 0);
    map.for_each_band(begin, end, [&](int64_t plane, int64_t row, int64_t count) {
      T* band = y.raw<T>() + (plane * map.rows.points + row) * width;
      const Taps<T> rows = {map.rows.offsets.raw<int32_t>() + row, row_weights.raw<T>() + row,
                            map.rows.count, count, map.rows.points};
      loops.blend(x + plane * map.input_rows * input_width, input_width, rows,
                  resamples ? blended.data() : band);
      if (resamples) loops.gather(blended.data(), count, input_width, columns, band, width);
      extrapolate(map, row, count, outside, band);
    });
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

Tensor resized(const Context& ctx, const ResizeRules& rules, const PlaneMap& map,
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
    ctx.set_output(
        0, resized(ctx, rules_, map_planes(rules_, axes.data(), axes.data() + x.rank()), shape));
  }

 private:
  ResizeRules rules_;
};

constexpr TypeSet kTypes = kNumbers | kComplex | DType::Bool | DType::String;

OL_REGISTER(KernelDef("Resize", 10).types(kTypes).parallel().create<Resize>());
OL_REGISTER(KernelDef("Upsample", 7).types(kTypes).parallel().create<Resize>());

}  // namespace
}  // namespace onnx_light
