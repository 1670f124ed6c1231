// What all elementwise operators share: broadcasting, threads, half floats and streaming stores.
// An operator brings only a loop over contiguous arrays, which keeps the compiled code small.
#pragma once

#include "core/kernel.h"
#include "kernels/elementwise/loop.h"

namespace onnx_light {

using LoopFinder = Loop (*)(Isa isa, DType type);
using MapInputs = std::initializer_list<const Tensor*>;

// The type whose loop computes `type`: float for the half types.
DType compute_type(DType type);
// A coefficient, such as an attribute, as one more input beside `x`.
Tensor coefficient(const Tensor& x, double value);

// Fills `output` from inputs that broadcast to it. The loop sees half types as float.
void map_into(const NodeScope& scope, Loop loop, MapInputs inputs, Tensor& output);
// The same for a loop that only moves bits.
void map_bits_into(const NodeScope& scope, Loop loop, MapInputs inputs, Tensor& output);

Shape broadcast_shape(MapInputs inputs);
void require_same_type(const Tensor& a, const Tensor& b);

// Add, for the kernels that include one.
OL_SIMD_DECLARE(Loop add_loops(DType type));
Tensor broadcast_sum(const NodeScope& scope, const Tensor& a, const Tensor& b);

// Makes output 0, of the first input's type unless one is given. That type also picks the loop.
void run_map(Context& ctx, LoopFinder find, MapInputs inputs, DType output_type = DType::Undefined);

template <LoopFinder Find, DType Output = DType::Undefined>
void run_unary(Context& ctx) {
  run_map(ctx, Find, {&ctx.input(0)}, Output);
}

template <LoopFinder Find, DType Output = DType::Undefined>
void run_binary(Context& ctx) {
  require_same_type(ctx.input(0), ctx.input(1));
  run_map(ctx, Find, {&ctx.input(0), &ctx.input(1)}, Output);
}

// Thresholds for a second thread, by the work per element. Each is where a region's start and
// join, about two microseconds, is repaid.
inline constexpr int64_t kByteWork = 262144, kLightWork = 65536, kHeavyWork = 16384;

}  // namespace onnx_light
