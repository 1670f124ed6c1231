#include "kernels/linalg/dense.h"

#include "kernels/elementwise/map.h"
#include "kernels/linalg/activated.h"
#include "kernels/linalg/operands.h"
#include "kernels/shape/reshape.h"

namespace onnx_light {

namespace {

using namespace dense;

class Dense : public Kernel {
 public:
  explicit Dense(Setup& setup)
      : alpha_(setup.node().get_float("alpha", 1)),
        transposes_b_(setup.node().get_int("transB", 0)),
        b_(setup, kB, transposes_b_),
        activation_(Activation::of(setup)) {}

  void run(Context& ctx) const override {
    const Tensor& a = ctx.input(kA);
    const int64_t k = b_.shape(ctx)[transposes_b_], n = b_.shape(ctx)[!transposes_b_];
    OL_CHECK(a.rank() > 0 && a.dim(-1) == k, "the inner dimensions of ", a.shape(), " and ",
             Shape{k, n}, " differ");
    const int64_t m = a.shape().product(0, a.rank() - 1);
    Shape shape = a.shape();
    shape.back() = n;
    if (ctx.has_input(kShape))
      shape = reshaped_shape(ctx.node(), shape, ctx.input(kShape).to_ints());
    const Tensor* residual = ctx.optional_input(kResidual);
    const bool fits = residual && residual->shape() == shape;
    Tensor& y = fits ? ctx.output_in_place(0, DType::Float, shape, {kResidual})
                     : ctx.output(0, DType::Float, shape);
    Product<float> product{.m = m,
                           .n = n,
                           .k = k,
                           .a = {a.data<float>(), k},
                           .b = b_.matrix<float>(ctx, 0, k, n),
                           .c = y.data<float>(),
                           .c_stride = n,
                           .epilogue = {.alpha = alpha_,
                                        .addend = fits ? residual->data<float>() : nullptr,
                                        .addend_stride = n}};
    if (ctx.has_input(kBias)) product.epilogue.column_bias = ctx.input(kBias).data<float>();
    const Activated activated(activation_, product);
    gemm(ctx, product, GemmTuning::of(ctx));
    if (residual && !fits) ctx.set_output(0, broadcast_sum(ctx, y, *residual));
  }

 private:
  float alpha_;
  bool transposes_b_;
  Weights b_;
  Activation activation_;
};

KernelDef definition(const char* op_type) {
  return with_gemm_tuning(KernelDef(op_type, 1))
      .domain(kInternalDomain)
      .tuned_as(op_type)
      .types(DType::Float)
      .widen(kHalves, DType::Float)
      .create<Dense>();
}

OL_REGISTER(definition("MatMul"));
OL_REGISTER(definition("Gemm"));

}  // namespace
}  // namespace onnx_light
