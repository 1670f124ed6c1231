// From GridSample's coordinates to taps, an axis at a time.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// The stride of the taps, and the most points at a time. A multiple of every vector's length.
inline constexpr int64_t kGridBlock = 256;

struct GridRules {
  enum class Padding { Zeros, Border, Reflection };
  int taps;  // On each axis: 1 is nearest, 2 linear and 4 cubic.
  Padding padding;
  bool align_corners;
};

template <class T>
struct GridAxis {
  const T* coordinates;  // kGridBlock of them, of which `points` matter.
  int64_t points, length, stride;
  int64_t earlier_taps;  // How many the axes before this one have made.
  int32_t* offsets;
  T* weights;
};

// Pairs each of the earlier taps with each of this axis. Whatever the coordinates, all offsets lie
// in the image. NaN is taken as lying far outside it.
void add_grid_axis(Isa isa, const GridRules& rules, const GridAxis<float>& axis, bool is_first);
void add_grid_axis(Isa isa, const GridRules& rules, const GridAxis<double>& axis, bool is_first);

}  // namespace onnx_light
