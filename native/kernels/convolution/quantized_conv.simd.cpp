// ConvInteger and QLinearConv. Two neighbouring channels make one Int16Pair, so both are an
// ordinary convolution over half as many channels, and exact.
#include "simd/vec.h"

namespace onnx_light {
// `flip` is 0x80 for signed values, which makes them unsigned; `zero` is flipped likewise.
OL_SIMD_DECLARE(void pair_up(const uint8_t* first, const uint8_t* second, int flip, int zero,
                             int64_t count, int32_t* target));

void OL_ISA::pair_up(const uint8_t* first, const uint8_t* second, int flip, int zero, int64_t count,
                     int32_t* __restrict target) {
  if (!second) {
    for (int64_t i = 0; i < count; ++i) target[i] = ((first[i] ^ flip) - zero) & 0xffff;
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    target[i] = (((first[i] ^ flip) - zero) & 0xffff) | ((second[i] ^ flip) - zero) << 16;
  }
}
}  // namespace onnx_light

#if OL_ONCE
#include "kernels/convolution/convolve.h"
#include "kernels/linalg/integer_gemm.h"

namespace onnx_light {
namespace {

constexpr TypeSet kBytes = DType::Int8 | DType::UInt8;

void check_per_filter(const Tensor& values, const char* name, int64_t filters) {
  OL_CHECK(values.size() == 1 || values.shape() == Shape{filters}, name, " of shape ",
           values.shape(), " must hold one value", filters > 1 ? ", or one per filter" : "");
}

// From `blocks` runs of `channels` planes each. A zero point holds for all, or for one block.
Tensor pair_channels(Context& ctx, const Tensor& values, const Tensor* zero_points, int64_t blocks,
                     int64_t channels) {
  OL_CHECK(kBytes.contains(values.dtype()), "expected 8-bit integers, not ", values.dtype());
  OL_CHECK(!zero_points || zero_points->dtype() == values.dtype(), "a zero point must be ",
           values.dtype());
  const int64_t size = values.shape().product(2, values.rank()), pairs = pairs_in(channels);
  const int flip = values.dtype() == DType::Int8 ? 0x80 : 0;
  Tensor paired(DType::Int32, {blocks, pairs, size});
  share_out(ctx, blocks * pairs, paired.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t block = i / pairs, channel = i % pairs * 2;
      const uint8_t* first = values.raw<uint8_t>() + (block * channels + channel) * size;
      const int zero = zero_points ? zero_points->raw<uint8_t>()[block % zero_points->size()] : 0;
      OL_SIMD(ctx.isa(), pair_up)(first, channel + 1 < channels ? first + size : nullptr, flip,
                                  zero ^ flip, size, paired.data<int32_t>() + i * size);
    }
  });
  return paired;
}

Tensor convolve_integers(Context& ctx, const Tensor& x, const Tensor* x_zero, const Tensor& w,
                         const Tensor* w_zero, const Tensor* bias) {
  ConvShapes shapes(ctx.node(), x.shape(), w.shape());
  if (x_zero) check_per_filter(*x_zero, "x_zero_point", 1);
  if (w_zero) check_per_filter(*w_zero, "w_zero_point", w.dim(0));
  OL_CHECK(!bias || bias->shape() == Shape{w.dim(0)}, "the bias must have ", w.dim(0), " values");
  Tensor sums(DType::Int32, shapes.result());
  if (sums.size() == 0) return sums;
  const Tensor inputs =
      pair_channels(ctx, x, x_zero, shapes.batch * shapes.groups, shapes.channels);
  const Tensor filters = pair_channels(ctx, w, w_zero, w.dim(0), shapes.channels);
  shapes.channels = pairs_in(shapes.channels);
  const int64_t k = filters.size() / w.dim(0);
  const auto weights = [&](int64_t group) -> Matrix<Int16Pair> {
    return {filters.data<int32_t>() + group * shapes.filters * k, k};
  };
  convolve<Int16Pair>(ctx, shapes, inputs.data<int32_t>(), weights,
                      {.row_bias = bias ? bias->data<int32_t>() : nullptr}, sums.data<int32_t>());
  return sums;
}

void run_conv_integer(Context& ctx) {
  ctx.set_output(0, convolve_integers(ctx, ctx.input(0), ctx.optional_input(2), ctx.input(1),
                                      ctx.optional_input(3), nullptr));
}

void run_qlinear_conv(Context& ctx) {
  const Tensor &w_scales = ctx.input(4), &y_zero = ctx.input(7);
  const Tensor sums = convolve_integers(ctx, ctx.input(0), &ctx.input(2), ctx.input(3),
                                        &ctx.input(5), ctx.optional_input(8));
  check_per_filter(w_scales, "w_scale", sums.dim(1));
  OL_CHECK(kBytes.contains(y_zero.dtype()), "y_zero_point cannot be ", y_zero.dtype());
  Tensor& y = ctx.output(0, y_zero.dtype(), sums.shape());
  if (y.size() == 0) return;
  const int64_t size = y.shape().product(2, y.rank());
  Scratch<float> x_scales(size);
  std::fill_n(x_scales.data(), size, ctx.input(1).to_double());
  const Requantization common{0, x_scales.data(), static_cast<float>(ctx.input(6).to_double()),
                              static_cast<int32_t>(y_zero.to_int()), y.dtype() == DType::Int8};
  share_out(ctx, y.size() / size, y.size(), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      Requantization how = common;
      how.row_scale = w_scales.data<float>()[plane % w_scales.size()];
      OL_SIMD(ctx.isa(), requantize)(how, sums.data<int32_t>() + plane * size, size,
                                     y.raw<uint8_t>() + plane * size);
    }
  });
}

OL_REGISTER(with_gemm_tuning(KernelDef("ConvInteger", 10)).types(kBytes).run(run_conv_integer));
OL_REGISTER(with_gemm_tuning(KernelDef("QLinearConv", 10)).types(kBytes).run(run_qlinear_conv));

}  // namespace
}  // namespace onnx_light
#endif
