#include "kernels/image/resize_axes.h"

#include "core/error.h"
#include "kernels/image/taps.h"
#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

using Mode = ResizeRules::Mode;
using Coordinates = ResizeRules::Coordinates;
using Rounding = ResizeRules::Rounding;

// An empty tensor counts as omitted: opset 11 has no other way to leave out `scales`.
const Tensor* given(const Context& ctx, int index) {
  const Tensor* tensor = ctx.optional_input(index);
  return tensor && tensor->size() > 0 ? tensor : nullptr;
}

int64_t to_length(double length) {
  OL_CHECK(length < 0x1p62, "the output would be too large");
  return static_cast<int64_t>(length);
}

void apply_scales(const float* scales, int64_t count, const Shape& listed, ResizedAxis* axes) {
  OL_CHECK(count == listed.size(), "there are ", count, " scales for ", listed.size(), " axes");
  for (int64_t i = 0; i < count; ++i) {
    OL_CHECK(scales[i] > 0, "a scale must be positive, not ", scales[i]);
    ResizedAxis& axis = axes[listed[i]];
    axis.scale = scales[i];
    axis.output = to_length(axis.input * axis.scale);
  }
}

void apply_sizes(const Node& node, const Shape& sizes, const Shape& listed, ResizedAxis* axes) {
  enum Policy { kStretch, kNotLarger, kNotSmaller };
  const int policy =
      node.get_choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  OL_CHECK(sizes.size() == listed.size(), "there are ", sizes.size(), " sizes for ", listed.size(),
           " axes");
  double common = policy == kNotLarger ? __builtin_inf() : 0;
  for (int64_t i = 0; i < sizes.size(); ++i) {
    ResizedAxis& axis = axes[listed[i]];
    OL_CHECK(sizes[i] == 0 || (sizes[i] > 0 && axis.input > 0), "an axis of ", axis.input,
             " elements cannot be resized to ", sizes[i]);
    axis.output = sizes[i];
    axis.scale = axis.input ? double(axis.output) / axis.input : 1;
    common = policy == kNotLarger ? std::min(common, axis.scale) : std::max(common, axis.scale);
  }
  if (policy == kStretch) return;
  for (int64_t index : listed) {
    axes[index].scale = common;
    axes[index].output = to_length(common * axes[index].input + 0.5);
  }
}

void apply_region(const Context& ctx, const Shape& listed, ResizedAxis* axes) {
  OL_CHECK(given(ctx, 1) && ctx.input(1).size() == 2 * listed.size(),
           "tf_crop_and_resize needs a roi of ", 2 * listed.size(), " values");
  const Tensor roi = ctx.cast(ctx.input(1), DType::Double);
  for (int64_t i = 0; i < listed.size(); ++i) {
    axes[listed[i]].start = roi.raw<double>()[i];
    axes[listed[i]].end = roi.raw<double>()[listed.size() + i];
  }
}

double source_position(Coordinates coordinates, const ResizedAxis& axis, double x) {
  const double last = axis.input - 1, steps = axis.output - 1;
  switch (coordinates) {
    case Coordinates::HalfPixel:
      return (x + 0.5) / axis.scale - 0.5;
    case Coordinates::HalfPixelSymmetric:
      return last / 2 + (x - steps / 2) / axis.scale;
    case Coordinates::PytorchHalfPixel:
      return steps > 0 ? (x + 0.5) / axis.scale - 0.5 : 0;
    case Coordinates::AlignCorners:
      return steps > 0 ? x * last / steps : 0;
    case Coordinates::CropAndResize:
      return steps > 0 ? x * (axis.end - axis.start) * last / steps + axis.start * last
                       : 0.5 * (axis.start + axis.end) * last;
    case Coordinates::TfHalfPixel:
      return (x + 0.5) / axis.scale;
    default:
      return x / axis.scale;
  }
}

double nearest_position(Rounding rounding, double scale, double position) {
  position = __builtin_rint(position * 0x1p32) * 0x1p-32;  // A tie stays one despite rounding.
  switch (rounding) {
    case Rounding::PreferFloor:
      return __builtin_ceil(position - 0.5);
    case Rounding::PreferCeil:
      return __builtin_floor(position + 0.5);
    case Rounding::Floor:
      return __builtin_floor(position);
    case Rounding::Ceil:
      return __builtin_ceil(position);
    default:  // In float, where 7 / 0.7f is 10.
      return scale < 1 ? __builtin_ceilf(position) : __builtin_floorf(position);
  }
}

// Antialiasing stretches the filter by the inverse of this.
double filter_scale(const ResizeRules& rules, const ResizedAxis& axis) {
  return rules.antialias ? std::min(axis.scale, 1.0) : 1;
}

int64_t tap_count(const ResizeRules& rules, const ResizedAxis& axis) {
  if (rules.mode == Mode::Nearest || axis.is_unchanged()) return 1;
  const double radius = rules.mode == Mode::Linear ? 1 : 2;
  return 2 * to_length(__builtin_ceil(radius / filter_scale(rules, axis)));
}

// Writes the weights of the `count` positions around `position`, and returns the first of those.
int64_t weigh(const ResizeRules& rules, const ResizedAxis& axis, double position, int64_t count,
              double* weights) {
  const int64_t first = int64_t(__builtin_floor(position)) + 1 - count / 2;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double distance = __builtin_fabs(first + i - position) * filter_scale(rules, axis);
    const bool is_excluded = rules.exclude_outside && (first + i < 0 || first + i >= axis.input);
    weights[i] = is_excluded                  ? 0
                 : rules.mode == Mode::Linear ? std::max(0.0, 1 - distance)
                                              : cubic_weight(distance, rules.cubic_a);
    total += weights[i];
  }
  if ((rules.antialias || rules.exclude_outside) && total != 0) {
    for (int64_t i = 0; i < count; ++i) weights[i] /= total;
  }
  return first;
}

}  // namespace

ResizeRules::ResizeRules(const Node& node)
    : is_legacy(node.op_type == "Upsample" || node.opset < 11),
      mode(Mode(node.get_choice("mode", {"nearest", "linear", "cubic"}))),
      coordinates(is_legacy ? Coordinates::Asymmetric
                            : Coordinates(node.get_choice(
                                  "coordinate_transformation_mode",
                                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                   "align_corners", "asymmetric", "tf_crop_and_resize",
                                   "tf_half_pixel_for_nn"}))),
      rounding(is_legacy ? Rounding::Legacy
                         : Rounding(node.get_choice(
                               "nearest_mode",
                               {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
      antialias(node.get_int("antialias", 0)),
      exclude_outside(node.get_int("exclude_outside", 0)),
      cubic_a(node.get_float("cubic_coeff_a", -0.75f)) {}

void read_resized_axes(const Context& ctx, const ResizeRules& rules, ResizedAxis* axes) {
  const Node& node = ctx.node();
  const Shape& shape = ctx.input(0).shape();
  for (int64_t i = 0; i < shape.size(); ++i) axes[i] = {shape[i], shape[i]};
  const Shape listed = node.has("axes") ? normalize_axes(node.get_ints("axes"), shape.size())
                                        : axis_range(0, shape.size());
  if (listed.empty()) return;
  if (node.has("scales")) {
    const std::vector<float>& scales = node.get_floats("scales");
    return apply_scales(scales.data(), scales.size(), listed, axes);
  }
  const Tensor *scales = given(ctx, rules.is_legacy ? 1 : 2), *sizes = given(ctx, 3);
  OL_CHECK(!scales != !sizes, "exactly one of scales and sizes must be given");
  scales ? apply_scales(scales->data<float>(), scales->size(), listed, axes)
         : apply_sizes(node, sizes->to_ints(), listed, axes);
  if (rules.coordinates == Coordinates::CropAndResize) apply_region(ctx, listed, axes);
}

AxisTaps::AxisTaps(int64_t count, int64_t points)
    : count(count),
      points(points),
      offsets(DType::Int32, {count, points}),
      weights(DType::Double, {count, points}),
      is_outside(DType::Bool, {points}) {}

AxisTaps::AxisTaps(const AxisTaps& outer, const AxisTaps& inner, int64_t inner_length)
    : AxisTaps(checked_mul(outer.count, inner.count), outer.points * inner.points) {
  has_outside = outer.has_outside || inner.has_outside;
  for (int64_t a = 0, p = 0; a < outer.points; ++a) {
    for (int64_t b = 0; b < inner.points; ++b, ++p) {
      is_outside.raw<bool>()[p] =
          outer.is_outside.raw<bool>()[a] || inner.is_outside.raw<bool>()[b];
      int64_t to = p;
      for (int64_t i = a; i < outer.offsets.size(); i += outer.points) {
        for (int64_t j = b; j < inner.offsets.size(); j += inner.points, to += points) {
          offsets.raw<int32_t>()[to] =
              outer.offsets.raw<int32_t>()[i] * inner_length + inner.offsets.raw<int32_t>()[j];
          weights.raw<double>()[to] =
              outer.weights.raw<double>()[i] * inner.weights.raw<double>()[j];
        }
      }
    }
  }
}

AxisTaps::AxisTaps(const ResizeRules& rules, const ResizedAxis& axis, int64_t inner)
    : AxisTaps(tap_count(rules, axis), axis.output * inner) {
  require_tap_range(axis.input * inner);
  Scratch<double> own(count);
  own[0] = 1;
  for (int64_t x = 0; x < axis.output; ++x) {
    double position = axis.is_unchanged() ? x : source_position(rules.coordinates, axis, x);
    const bool outside = rules.coordinates == Coordinates::CropAndResize &&
                         !(position >= 0 && position <= axis.input - 1);
    if (outside) has_outside = true, position = 0;
    const int64_t first = count == 1
                              ? int64_t(nearest_position(rules.rounding, axis.scale, position))
                              : weigh(rules, axis, position, count, own.data());
    for (int64_t tap = 0; tap < count; ++tap) {
      const int64_t source = std::min(std::max<int64_t>(first + tap, 0), axis.input - 1);
      for (int64_t i = 0; i < inner; ++i) {
        offsets.raw<int32_t>()[tap * points + x * inner + i] = source * inner + i;
        weights.raw<double>()[tap * points + x * inner + i] = own[tap];
      }
    }
    std::fill_n(is_outside.raw<bool>() + x * inner, inner, outside);
  }
}

}  // namespace onnx_light
