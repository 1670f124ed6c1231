// Range. Each element is computed from its index, so that rounding errors do not add up.
#include "simd/vec.h"

namespace onnx_light {
// target[i] = start + (first + i) * delta
OL_SIMD_DECLARE(void count_reals(double start, double delta, int64_t first, double* target,
                                 int count));
OL_SIMD_DECLARE(void count_integers(int64_t start, int64_t delta, int64_t* target, int count));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {

void count_reals(double start, double delta, int64_t first, double* target, int count) {
  for (int i = 0; i < count; ++i) target[i] = start + (static_cast<double>(first) + i) * delta;
}

void count_integers(int64_t start, int64_t delta, int64_t* target, int count) {
  for (int i = 0; i < count; ++i, start += delta) target[i] = start;
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

constexpr int64_t kChunk = 1024;
constexpr double kTooMany = 0x1p62;

// Has `compute(first, values, count)` make chunks of Wide, and converts them to the result's type.
template <class Wide, class Compute>
void generate(Context& ctx, int64_t count, Compute compute) {
  Tensor& y = ctx.output(0, ctx.key_type(), {count});
  ctx.parallel_for(count, [&](int64_t begin, int64_t end) {
    Wide values[kChunk];
    for (int64_t first = begin; first < end; first += kChunk) {
      const int64_t length = std::min(kChunk, end - first);
      if (y.dtype() == dtype_of<Wide>) {
        compute(first, y.raw<Wide>() + first, length);
      } else {
        compute(first, values, length);
        convert(dtype_of<Wide>, values, y.dtype(), element_at(y, first), length, ctx.isa());
      }
    }
  });
}

void range_of_reals(Context& ctx, double start, double limit, double delta) {
  const double steps = __builtin_ceil((limit - start) / delta);
  OL_CHECK(delta != 0 && steps < kTooMany, "cannot count from ", start, " to ", limit, " by ",
           delta);
  generate<double>(ctx, steps > 0 ? steps : 0, [&](int64_t first, double* values, int count) {
    OL_SIMD(ctx.isa(), count_reals)(start, delta, first, values, count);
  });
}

void range_of_integers(Context& ctx, int64_t start, int64_t limit, int64_t delta) {
  OL_CHECK(delta != 0, "delta cannot be 0");
  const __int128 distance = delta > 0 ? __int128{limit} - start : __int128{start} - limit;
  const __int128 stride = delta > 0 ? delta : -__int128{delta};
  const __int128 steps = distance > 0 ? (distance - 1) / stride + 1 : 0;
  OL_CHECK(steps < kTooMany, "cannot count from ", start, " to ", limit, " by ", delta);
  generate<int64_t>(ctx, steps, [&](int64_t first, int64_t* values, int count) {
    OL_SIMD(ctx.isa(), count_integers)(start + first * delta, delta, values, count);
  });
}

void run_range(Context& ctx) {
  const Tensor &start = ctx.input(0), &limit = ctx.input(1), &delta = ctx.input(2);
  require_same_type(start, limit, "limit");
  require_same_type(start, delta, "delta");
  if (kFloats.contains(start.dtype())) {
    range_of_reals(ctx, start.to_double(), limit.to_double(), delta.to_double());
  } else {
    range_of_integers(ctx, start.to_int(), limit.to_int(), delta.to_int());
  }
}

constexpr TypeSet kRangeTypes = kFloats | DType::Int16 | DType::Int32 | DType::Int64;
OL_REGISTER(KernelDef("Range", 11).types(kRangeTypes).parallel().run(run_range));

}  // namespace
}  // namespace onnx_light
#endif
