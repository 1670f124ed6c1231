// LogCumSumExp. A prefix is held as its maximum `peak`, and `rest`, the sum of exp(x - peak) over
// its other elements. Its result is peak + log(1 + rest).
#include "kernels/reduction/axis_split.h"
#include "kernels/reduction/lanes.h"
#include "simd/math.h"

namespace onnx_light {
// Laid out as in FoldLoops, but with a result for each element.
OL_SIMD_DECLARE(void log_cum_sum_exp_rows(const float* x, int64_t rows, int64_t length, float* y));
OL_SIMD_DECLARE(void log_cum_sum_exp_columns(const float* x, int64_t length, int64_t stride,
                                             int64_t width, float* y));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

struct Prefixes {
  Floats peak, rest;
  Floats lost;  // What rounding took from `rest`; without it, long lines would stop growing.

  OL_INLINE static Prefixes empty() { return {splat(-kInfinity), splat(-1.0f), Floats{}}; }

  OL_INLINE Floats extend(Floats x) {
    const Floats ratio = exp_nonpositive(x == peak ? Floats{} : -abs(x - peak));
    const Floats addend = ratio + lost, grown = rest + addend;
    const Ints is_peak = x > peak;
    lost = is_peak ? lost * ratio : addend - (grown - rest);
    rest = is_peak ? fma(rest, ratio, ratio) : grown;
    peak = max_or_nan(peak, x);
    return peak + log_one_plus(rest);
  }
};

}  // namespace

// Each lane takes a row, through a small transposed block.
void log_cum_sum_exp_rows(const float* x, int64_t rows, int64_t length, float* y) {
  constexpr int64_t kBlock = 64;
  Floats block[kBlock] = {};
  for (int64_t row = 0; row < rows; row += kLanes<float>) {
    const int64_t lanes = at_most(rows - row, kLanes<float>);
    Prefixes prefixes = Prefixes::empty();
    for (int64_t first = 0; first < length; first += kBlock) {
      const int64_t count = at_most(length - first, kBlock), at = row * length + first;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        for (int64_t i = 0; i < count; ++i) block[i][lane] = x[at + lane * length + i];
      }
      for (int64_t i = 0; i < count; ++i) block[i] = prefixes.extend(block[i]);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        for (int64_t i = 0; i < count; ++i) y[at + lane * length + i] = block[i][lane];
      }
    }
  }
}

[[gnu::flatten]] void log_cum_sum_exp_columns(const float* x, int64_t length, int64_t stride,
                                              int64_t width, float* y) {
  Prefixes prefixes[kTileWidth / kLanes<float>];
  for (int64_t c = 0; c < width; c += kLanes<float>)
    prefixes[c / kLanes<float>] = Prefixes::empty();
  for (int64_t row = 0; row < length; ++row) {
    for_each_vector<float>(width, [&](int64_t c, auto... count) {
      const int64_t at = row * stride + c;
      store_some(y + at, prefixes[c / kLanes<float>].extend(load_some(x + at, count...)), count...);
    });
  }
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/kernel.h"

namespace onnx_light {
namespace {

void double_line(const double* x, int64_t length, int64_t stride, double* y) {
  double peak = -__builtin_inf(), rest = -1;
  for (int64_t i = 0; i < length * stride; i += stride) {
    const double ratio = x[i] == peak ? 1 : __builtin_exp(-__builtin_fabs(x[i] - peak));
    rest = x[i] > peak ? (rest + 1) * ratio : rest + ratio;
    peak = x[i] > peak ? x[i] : peak;
    y[i] = peak + __builtin_log1p(rest);
  }
}

void log_cum_sum_exp(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const AxisSplit split = AxisSplit::at(x.shape(), ctx.node().get_int("axis", 0));
  Tensor& y = ctx.output_in_place(0, x.dtype(), x.shape());
  if (x.size() == 0) return;
  if (x.dtype() == DType::Double) {
    return ctx.parallel_for(split.lines(), split.length, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t at = split.offset_of(line);
        double_line(x.raw<double>() + at, split.length, split.inner, y.raw<double>() + at);
      }
    });
  }
  const float* in = x.data<float>();
  float* out = y.data<float>();
  if (split.inner == 1) {
    return ctx.parallel_for(split.outer, split.length, [&](int64_t begin, int64_t end) {
      const int64_t at = begin * split.length;
      OL_SIMD(ctx.isa(), log_cum_sum_exp_rows)(in + at, end - begin, split.length, out + at);
    });
  }
  const auto columns = OL_SIMD(ctx.isa(), log_cum_sum_exp_columns);
  split.for_each_tile(ctx, [&](const AxisSplit::Tile& tile) {
    columns(in + tile.offset, split.length, split.inner, tile.width, out + tile.offset);
  });
}

OL_REGISTER(KernelDef("LogCumSumExp", 29)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel(8192)
                .run(log_cum_sum_exp));

}  // namespace
}  // namespace onnx_light
#endif
