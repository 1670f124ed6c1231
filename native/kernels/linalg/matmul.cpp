#include "kernels/linalg/operands.h"

namespace onnx_light {
namespace {

class MatMul : public Kernel {
 public:
  explicit MatMul(Setup& setup) : b_(setup, 1, false) {}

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
    const Product<T> common{.m = s.m, .n = s.n, .k = s.k, .c = y.data<T>(), .c_stride = s.n};
    const auto locate = [&](Product<T>& p) {
      p.a = {a + s.a_index(p.item) * s.m * s.k, s.k};
      p.b = b_.matrix<T>(ctx, s.b_index(p.item), s.k, s.n);
      p.c += p.item * s.m * s.n;
    };
    gemm_batch<T>(ctx, s.count, common, locate, GemmTuning::of(ctx));
  }

  Weights b_;
};

OL_REGISTER(with_product_types(KernelDef("MatMul", 1), kWideIntegers).create<MatMul>());

}  // namespace
}  // namespace onnx_light
