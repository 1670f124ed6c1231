// com.microsoft.MatMulBnb4: floats times weights in one of the two 4-bit types of bitsandbytes.
#include <algorithm>

#include "kernels/linalg/gemm.h"

namespace onnx_light {
namespace {

constexpr float kCodeValues[2][16] = {
    // FP4: a sign, two bits of exponent and one of fraction, over the largest.
    {0.0f, 0.0625f / 12, 8.0f / 12, 1.0f, 4.0f / 12, 0.5f, 2.0f / 12, 0.25f, -0.0f, -0.0625f / 12,
     -8.0f / 12, -1.0f, -4.0f / 12, -0.5f, -2.0f / 12, -0.25f},
    // NF4: quantiles of the normal distribution.
    {-1.0f, -0.69619280f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.09105004f,
     0.0f, 0.07958030f, 0.16093020f, 0.24611230f, 0.33791524f, 0.44070983f, 0.56261700f,
     0.72295684f, 1.0f}};

// N by K. Blocks run through the flattened matrix, and a byte's high half comes first.
Tensor dequantize(Context& ctx, int64_t n, int64_t k) {
  const int64_t size = Shape{n, k}.product(), block = ctx.node().get_int("block_size");
  const int64_t type = ctx.node().get_int("quant_type");
  OL_CHECK(type == 0 || type == 1, "quant_type must be 0 for FP4 or 1 for NF4, not ", type);
  OL_CHECK(block >= 16 && (block & (block - 1)) == 0,
           "block_size must be a power of two, and at least 16, not ", block);
  const Tensor &codes = ctx.input(1), &largest = ctx.input(2);
  OL_CHECK(codes.size() == ceil_div(size, 2), "B must have ", ceil_div(size, 2), " bytes, not ",
           codes.size());
  OL_CHECK(largest.size() == ceil_div(size, block), "absmax must have ", ceil_div(size, block),
           " values, not ", largest.size());
  const uint8_t* bytes = codes.data<uint8_t>();
  const float* scales = largest.data<float>();
  Tensor weights(DType::Float, {codes.size(), 2});
  ctx.parallel_for(largest.size(), block, [&](int64_t begin, int64_t end) {
    float* out = weights.raw<float>();
    for (int64_t b = begin; b < end; ++b) {
      float values[16];
      for (int i = 0; i < 16; ++i) values[i] = kCodeValues[type][i] * scales[b];
      const int64_t last = std::min(codes.size(), (b + 1) * (block / 2));
      for (int64_t i = b * (block / 2); i < last; ++i) {
        const uint8_t pair = bytes[i];
        out[2 * i] = values[pair >> 4], out[2 * i + 1] = values[pair & 15];
      }
    }
  });
  return weights;
}

void run_matmul_bnb4(Context& ctx) {
  const int64_t rows = ctx.node().get_int("N"), columns = ctx.node().get_int("K");
  const Tensor weights = dequantize(ctx, rows, columns);
  const bool transposed = ctx.node().get_int("transB", 1);
  const int64_t n = transposed ? rows : columns, k = transposed ? columns : rows;
  const Tensor& a = ctx.input(0);
  OL_CHECK(a.rank() > 0 && a.dim(-1) == k, "A of shape ", a.shape(), " does not end in ", k);
  Shape shape = a.shape();
  shape.back() = n;
  const Matrix<float> b{weights.data<float>(), columns};
  gemm<float>(ctx,
              {.m = shape.product(0, shape.size() - 1),
               .n = n,
               .k = k,
               .a = {a.data<float>(), k},
               .b = transposed ? b.transposed() : b,
               .c = ctx.output(0, DType::Float, shape).data<float>(),
               .c_stride = n},
              GemmTuning::of(ctx));
}

OL_REGISTER(with_gemm_tuning(KernelDef("MatMulBnb4", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .run(run_matmul_bnb4));

}  // namespace
}  // namespace onnx_light
