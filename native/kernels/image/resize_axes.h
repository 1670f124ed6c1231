// Where along each axis of its input a Resize or an Upsample reads, and with which weights.
#pragma once

#include "core/context.h"

namespace onnx_light {

// The attributes. The enumerations are in the order of the names that the constructor lists.
struct ResizeRules {
  enum class Mode { Nearest, Linear, Cubic };
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    CropAndResize,
    TfHalfPixel
  };
  // Legacy is what Upsample and the first Resize do: down when enlarging, up when shrinking.
  enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil, Legacy };

  explicit ResizeRules(const Node& node);

  bool is_legacy;
  Mode mode;
  Coordinates coordinates;
  Rounding rounding;
  bool antialias, exclude_outside;
  double cubic_a;
};

struct ResizedAxis {
  int64_t input, output;
  double scale = 1;
  double start = 0, end = 1;  // The region of interest.

  bool is_unchanged() const { return input == output && scale == 1 && start == 0 && end == 1; }
};

// One for each axis of the input, from the node's other inputs and attributes.
void read_resized_axes(const Context& ctx, const ResizeRules& rules, ResizedAxis* axes);

// The taps of one axis, for all its outputs.
struct AxisTaps {
  // Each position along the axis stands for `inner` adjacent elements.
  AxisTaps(const ResizeRules& rules, const ResizedAxis& axis, int64_t inner);
  // Those of two adjacent axes as one, where the input of `inner` has `inner_length` positions.
  AxisTaps(const AxisTaps& outer, const AxisTaps& inner, int64_t inner_length);

  int64_t count, points;
  Tensor offsets, weights;  // INT32 and DOUBLE, of shape [count, points].
  Tensor is_outside;        // BOOL: the points that get the extrapolation value.
  bool has_outside = false;

 private:
  AxisTaps(int64_t count, int64_t points);
};

}  // namespace onnx_light
