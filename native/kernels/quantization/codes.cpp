#include "kernels/quantization/codes.h"

#include <algorithm>

#include "kernels/quantization/code_loops.h"
#include "kernels/quantization/linear_loops.h"

namespace onnx_light {

double scalar_input(const Context& ctx, int index, TypeSet types, double fallback) {
  const Tensor* value = ctx.optional_input(index);
  if (!value) return fallback;
  OL_CHECK(value->size() == 1, "input ", index, " must hold one value, not the shape ",
           value->shape());
  OL_CHECK(types.contains(value->dtype()), "input ", index, " cannot be ", value->dtype());
  return value->to_double();
}

Quantization Quantization::of(const Context& ctx, int scale, DType type) {
  unsigned_flip(type), ctx.input(scale);  // Both raise.
  return {type, static_cast<float>(scalar_input(ctx, scale, kFloats)),
          static_cast<int32_t>(scalar_input(ctx, scale + 1, type))};
}

Quantization Quantization::covering(const NodeScope& scope, const Tensor& x) {
  constexpr int64_t kPiece = 16384;
  const auto extend = OL_SIMD(scope.isa(), extend_range);
  const int64_t pieces = ceil_div(x.size(), kPiece);
  Tensor ranges = Tensor::zeros(DType::Float, {pieces, 2});
  scope.parallel_for(pieces, kPiece, [&](int64_t begin, int64_t end) {
    const int64_t count = std::min(end * kPiece, x.size()) - begin * kPiece;
    extend(x.data<float>() + begin * kPiece, count, ranges.data<float>() + 2 * begin);
  });
  float range[2] = {0, 0};
  extend(ranges.data<float>(), ranges.size(), range);
  const float step = range[1] == range[0] ? 1 : (range[1] - range[0]) / 255;
  const float offset = -range[0] / step;
  return {DType::UInt8, step,
          offset > 0 ? static_cast<int32_t>(__builtin_rintf(std::min(offset, 255.0f))) : 0};
}

Rounding8 Quantization::rounding(float minimum, float maximum) const {
  const float lowest = -unsigned_zero(), highest = lowest + 255;
  // No pass bounds such a result.
  if (!(scale > 0 && scale < __builtin_inff())) return {lowest, highest, zero_point};
  return {std::clamp(__builtin_rintf(minimum / scale), lowest, highest),
          std::clamp(__builtin_rintf(maximum / scale), lowest, highest), zero_point};
}

Rounding8 Quantization::rounding(const Node& node) const {
  return rounding(node.get_float(kCodesMinimum, -__builtin_inff()),
                  node.get_float(kCodesMaximum, __builtin_inff()));
}

Tensor Quantization::quantize(const NodeScope& scope, const Tensor& reals) const {
  Tensor codes(type, reals.shape());
  const float* x = reals.data<float>();
  scope.parallel_for(codes.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(scope.isa(), round_to_codes)(x + begin, scale, rounding(), codes.raw<uint8_t>() + begin,
                                         end - begin);
  });
  return codes;
}

Tensor Quantization::dequantize(const NodeScope& scope, const Tensor& codes) const {
  OL_CHECK(codes.dtype() == type, "expected ", type, ", not ", codes.dtype());
  Tensor reals(DType::Float, codes.shape());
  const float zero = zero_point;
  scope.parallel_for(codes.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(scope.isa(), dequantize)(type, codes.raw() + begin, {&scale, &zero, codes.size() + 1},
                                     reals.raw<float>() + begin, end - begin);
  });
  return reals;
}

CodeSum sum_of(float own_scale, const Quantization& other, float result_scale, Rounding8 rounding) {
  const float factor = other.scale / result_scale;
  return {own_scale / result_scale, factor, -factor * other.unsigned_zero(),
          unsigned_flip(other.type), rounding};
}

}  // namespace onnx_light
