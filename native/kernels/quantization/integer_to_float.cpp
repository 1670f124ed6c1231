// Products of bytes that give floats: MatMulIntegerToFloat, DynamicQuantizeMatMul and QAttention.
#include "kernels/attention/packed_attention.h"
#include "kernels/quantization/codes.h"
#include "kernels/quantization/dense_tail.h"
#include "kernels/quantization/integer_product.h"

namespace onnx_light {
namespace {

Tensor dense_layer(const Context& ctx, const IntegerProduct& product,
                   const IntegerOperands& operands, const DenseTail& tail) {
  OL_CHECK(!tail.bias || product.b_shape(ctx).size() > 1, "a bias needs a B that is no vector");
  return product.run(ctx, operands,
                     {.type = DType::Float,
                      .real_bias = tail.bias,
                      .activation = tail.activation,
                      .addend = tail.residual});
}

class MatMulIntegerToFloat : public Kernel {
  enum Input { kA, kB, kAScale, kBScale, kAZero, kBZero };

 public:
  explicit MatMulIntegerToFloat(Setup& setup)
      : product_(setup, kB, kBZero), activation_(Activation::of(setup)) {}

  void run(Context& ctx) const override {
    const Tensor& a = ctx.input(kA);
    const Tensor *a_scale = &ctx.input(kAScale), *b_scale = &ctx.input(kBScale);
    // onnxruntime's optimiser cannot tell the two scales apart, and may write them either way.
    if (a_scale->rank() == 1 && a_scale->size() != 1 && b_scale->size() == 1) {
      std::swap(a_scale, b_scale);
    }
    const DenseTail tail(ctx, kIntegerToFloatBias, product_.shapes(ctx, a).result, activation_);
    tail.set_output(
        ctx, dense_layer(ctx, product_, {a, ctx.optional_input(kAZero), a_scale, b_scale}, tail));
  }

 private:
  IntegerProduct product_;
  Activation activation_;
};

class DynamicQuantizeMatMul : public Kernel {
  enum Input { kA, kB, kBScale, kBZero, kBias };

 public:
  explicit DynamicQuantizeMatMul(Setup& setup) : product_(setup, kB, kBZero) {}

  void run(Context& ctx) const override {
    const Quantization found = Quantization::covering(ctx, ctx.input(kA));
    const Tensor a = found.quantize(ctx, ctx.input(kA)),
                 scale = Tensor::scalar(DType::Float, found.scale),
                 zero = Tensor::scalar(DType::UInt8, found.zero_point);
    const DenseTail tail(ctx, kBias, product_.shapes(ctx, a).result);
    ctx.set_output(0, dense_layer(ctx, product_, {a, &zero, &scale, &ctx.input(kBScale)}, tail));
  }

 private:
  IntegerProduct product_;
};

class QAttention : public Kernel {
  enum Input { kX, kWeights, kBias, kXScale, kWeightScale, kMask, kXZero, kWeightZero, kPast };

 public:
  explicit QAttention(Setup& setup) : product_(setup, kWeights, kWeightZero), core_(setup.node()) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(kX);
    OL_CHECK(x.rank() == 3 && product_.b_shape(ctx).size() == 2, "an input of shape ", x.shape(),
             " and weights of shape ", product_.b_shape(ctx), " must have the ranks 3 and 2");
    const Tensor qkv =
        dense_layer(ctx, product_,
                    {x, ctx.optional_input(kXZero), &ctx.input(kXScale), &ctx.input(kWeightScale)},
                    DenseTail(ctx, kBias, product_.shapes(ctx, x).result));
    core_.run(ctx, qkv, ctx.optional_input(kMask), ctx.optional_input(kPast), nullptr);
  }

 private:
  IntegerProduct product_;
  PackedAttention core_;
};

KernelDef product(const char* name, const char* domain, TypeSet types) {
  return with_gemm_tuning(KernelDef(name, 1)).domain(domain).types(types);
}

OL_REGISTER(product("MatMulIntegerToFloat", "com.microsoft", kQuantizedBytes)
                .create<MatMulIntegerToFloat>());
OL_REGISTER(product("MatMulIntegerToFloat", kInternalDomain, kQuantizedBytes)
                .tuned_as("MatMulIntegerToFloat", "com.microsoft")
                .create<MatMulIntegerToFloat>());
OL_REGISTER(product("DynamicQuantizeMatMul", "com.microsoft", DType::Float)
                .create<DynamicQuantizeMatMul>());
OL_REGISTER(with_attention_tuning(product("QAttention", "com.microsoft", kQuantizedBytes))
                .create<QAttention>());

}  // namespace
}  // namespace onnx_light
