#include "kernels/linalg/matmul.h"

#include "kernels/elementwise/map.h"
#include "kernels/linalg/operands.h"

namespace onnx_light {

OL_SIMD_DECLARE(Loop add_loops(DType type));
OL_SIMD_DECLARE(Loop gelu_loops(DType type));

namespace {

class MatMul : public Kernel {
 public:
  explicit MatMul(Setup& setup)
      : b_(setup, 1, false), applies_gelu_(setup.node().has(kFusedGelu)) {}

  void run(Context& ctx) const override {
    dispatch_product(ctx.input(0).dtype(), [&]<class T>() { multiply<T>(ctx); });
  }

 private:
  template <class T>
  void multiply(Context& ctx) const {
    const T* a = ctx.input(0).data<T>();
    MatMulShapes s(ctx.input(0).shape(), b_.shape(ctx));
    s.merge_rows();
    Tensor& y = ctx.output(0, dtype_of<T>, s.result);
    Product<T> common{.m = s.m, .n = s.n, .k = s.k, .c = y.data<T>(), .c_stride = s.n};

    const Tensor* residual = ctx.optional_input(kFusedResidual);
    if (residual && residual->shape() == s.result) {
      common.epilogue = {.addend = residual->data<T>(), .addend_stride = s.n};
    }
    if (ctx.has_input(kFusedBias)) common.epilogue.column_bias = ctx.input(kFusedBias).data<T>();
    const Loop gelu = applies_gelu_ ? OL_SIMD(ctx.isa(), gelu_loops)(dtype_of<T>) : nullptr;
    const auto activate = [gelu](const Product<T>& p, const Block& block) {
      for (int64_t i = block.row; i < block.row + block.rows; ++i) {
        void* row = p.c + i * p.c_stride + block.column;
        gelu(&row, row, block.columns, false);
      }
    };
    const FunctionRef<void(const Product<T>&, const Block&)> on_finished(activate);
    if (gelu) common.on_finished = &on_finished;

    const auto locate = [&](Product<T>& p) {
      p.a = {a + s.a_index(p.item) * s.m * s.k, s.k};
      p.b = b_.matrix<T>(ctx, s.b_index(p.item), s.k, s.n);
      p.c += p.item * s.m * s.n;
    };
    gemm_batch<T>(ctx, s.count, common, locate, GemmTuning::of(ctx));
    if (residual && residual->shape() != s.result) add_broadcasting(ctx, y, *residual);
  }

  static void add_broadcasting(Context& ctx, const Tensor& product, const Tensor& residual) {
    require_same_type(product, residual);
    Tensor sum(product.dtype(), broadcast_shape({&product, &residual}));
    map_into(ctx, OL_SIMD(ctx.isa(), add_loops)(sum.dtype()), {&product, &residual}, sum);
    ctx.set_output(0, sum);
  }

  Weights b_;
  bool applies_gelu_;
};

OL_REGISTER(with_product_types(KernelDef("MatMul", 1), kWideIntegers).create<MatMul>());
OL_REGISTER(with_gemm_tuning(KernelDef("MatMul", 1))
                .domain(kInternalDomain)
                .tuned_as("MatMul")
                .types(DType::Float)
                .create<MatMul>());

}  // namespace
}  // namespace onnx_light
