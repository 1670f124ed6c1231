#include "kernels/convolution/direct_loops.h"

#include "kernels/convolution/staged_row.h"

#define OL_UNROLL _Pragma("GCC unroll 16")

namespace onnx_light::OL_ISA {
namespace {

constexpr int kWidth = kLanes<float>;

// A vector's worth of outputs; at the end of a row perhaps fewer, and after the last row none.
struct Spot {
  int64_t source, target, count;
};

// As many as leave a register for each one's inputs and one for a weight. Eight sums are enough.
constexpr int spots_for(int filters) {
  return filters == 1 ? 8 : filters == 2 || kVectorRegisters > 16 ? 4 : filters <= 4 ? 3 : 2;
}

void finish(const DirectStrip& s, const Spot* spots, int spot_count, const Floats* sums) {
  const Epilogue<float> e = s.epilogue;
  const int64_t stride = s.output_stride, filters = s.filters;
  for (int i = 0; i < spot_count && spots[i].count > 0; ++i) {
    const int64_t count = least(spots[i].count, kWidth);
    for (int64_t f = 0, at = spots[i].target; f < filters; ++f, at += stride) {
      Floats v = sums[i * filters + f];
      if (e.row_bias) v += e.row_bias[f];
      if (e.addend) v += load_partial(e.addend + at, count);
      if (e.clamps) v = min(splat(e.maximum), max(splat(e.minimum), v));
      store_partial(s.output + at, v, count);
    }
  }
}

template <int Filters, int Spots>
OL_INLINE void multiply(const DirectStrip& s, const Spot* spots, Floats* results) {
  Floats sums[Spots][Filters] = {};
  const float* sources[Spots];
  OL_UNROLL for (int i = 0; i < Spots; ++i) sources[i] = s.staged + spots[i].source;
  OL_UNROLL for (int f = 0; f < Filters; ++f) {
    __builtin_prefetch(s.output + f * s.output_stride + spots[Spots - 1].target + kWidth);
  }
  // Two bases keep every filter within one addressing mode of x86.
  const int64_t per_filter = s.per_filter, per_tap = s.per_tap;
  const float *upper = s.weights, *lower = Filters > 3 ? upper + 3 * per_filter : upper;
  const int64_t* end = s.offsets + s.depth;
  _Pragma("GCC unroll 2") for (const int64_t* offset = s.offsets; offset != end; ++offset) {
    Floats inputs[Spots];
    OL_UNROLL for (int i = 0; i < Spots; ++i) inputs[i] = load(sources[i] + *offset);
    OL_UNROLL for (int f = 0; f < Filters; ++f) {
      const float* base = f < 3 ? upper : lower;
      const Floats weight = splat(base[f % 3 * per_filter]);
      OL_UNROLL for (int i = 0; i < Spots; ++i) sums[i][f] = fma(weight, inputs[i], sums[i][f]);
    }
    upper += per_tap, lower += per_tap;
    asm("" : "+r"(upper));  // Or GCC gives each address a counter, and runs out of them.
    if constexpr (Filters > 3) asm("" : "+r"(lower));
  }
  OL_UNROLL for (int i = 0; i < Spots; ++i) {
    OL_UNROLL for (int f = 0; f < Filters; ++f) results[i * Filters + f] = sums[i][f];
  }
}

template <int Filters>
void convolve_filters(const DirectStrip& s) {
  constexpr int kSpots = spots_for(Filters);
  const int64_t width = s.band->row.output_width, rows = s.band->output_rows;
  for (int64_t row = 0, column = 0; row < rows;) {
    Spot spots[kSpots];
    for (Spot& spot : spots) {
      spot = row < rows ? Spot{s.band->starts[row] + column, row * width + column, width - column}
                        : Spot{};
      if ((column += kWidth) >= width) column = 0, ++row;
    }
    Floats sums[kSpots * Filters];
    multiply<Filters, kSpots>(s, spots, sums);
    finish(s, spots, kSpots, sums);
  }
}

}  // namespace

void convolve_strip(const DirectStrip& strip) {
  static constexpr void (*kByFilters[])(const DirectStrip&) = {
      convolve_filters<1>, convolve_filters<2>, convolve_filters<3>,
      convolve_filters<4>, convolve_filters<5>, convolve_filters<6>};
  kByFilters[strip.filters - 1](strip);
}

int64_t float_lanes() { return kWidth; }

}  // namespace onnx_light::OL_ISA
