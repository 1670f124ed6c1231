#include "kernels/quantization/dense_tail.h"

#include "kernels/elementwise/map.h"
#include "kernels/quantization/byte_loops.h"

namespace onnx_light {

void activate(const Activation& activation, float* values, int64_t count) {
  activation.apply(values, count);
}

DenseTail::DenseTail(const Context& ctx, int bias_input, const Shape& result,
                     const Activation& function)
    : add_(OL_SIMD(ctx.isa(), add_loops)(DType::Float)) {
  if (const Tensor* given = ctx.optional_input(bias_input)) {
    const int64_t n = result.empty() ? 1 : result.back();
    OL_CHECK(given->shape() == Shape{n}, "the bias must have ", n, " values, not the shape ",
             given->shape());
    bias = given->data<float>();
  }
  if (ctx.node().domain != kInternalDomain) return;
  if (function) activation = &function;
  const Tensor* addend = ctx.optional_input(bias_input + 1);
  if (addend && addend->shape() == result) {
    residual = addend->data<float>();
  } else {
    unlike_residual_ = addend;
  }
}

void DenseTail::finish(float* y, int64_t stride, const Block& block) const {
  for (int64_t i = block.row; i < block.row + block.rows && has_more_than_bias(); ++i) {
    const int64_t at = i * stride + block.column;
    const void* inputs[] = {y + at, residual ? residual + at : nullptr};
    if (activation) activation->apply(y + at, block.columns);
    if (residual) add_(inputs, y + at, block.columns, false);
  }
}

void DenseTail::set_output(Context& ctx, const Tensor& y) const {
  ctx.set_output(0, unlike_residual_ ? broadcast_sum(ctx, y, *unlike_residual_) : y);
}

}  // namespace onnx_light
