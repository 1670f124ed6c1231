// com.microsoft's FusedMatMul and its older name: a scaled MatMul whose operands may be transposed.
#include "kernels/linalg/operands.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

// How an operand is stored. With `batch_inside`, its first axis belongs to the matrices.
struct Storage {
  bool is_transposed, batch_inside;

  Tensor with_batch_outside(const NodeScope& scope, const Tensor& x) const {
    if (!batch_inside) return x;
    OL_CHECK(x.rank() > 2, "transBatchA and transBatchB need a rank above 2, not the shape ",
             x.shape());
    return move_axis(scope, x, 0, x.rank() - 2);
  }

  Shape read_as(Shape shape) const {
    if (is_transposed && shape.size() > 1) std::swap(shape[shape.size() - 2], shape.back());
    return shape;
  }

  template <class T>
  Matrix<T> matrix(const Tensor& x, int64_t index, int64_t rows, int64_t columns) const {
    const T* data = x.data<T>() + index * rows * columns;
    return is_transposed && x.rank() > 1 ? Matrix<T>{data, 1, rows} : Matrix<T>{data, columns, 1};
  }
};

class FusedMatMul : public Kernel {
 public:
  explicit FusedMatMul(Setup& setup)
      : alpha_(setup.node().get_float("alpha", 1)),
        a_{setup.node().get_int("transA", 0) != 0, setup.node().get_int("transBatchA", 0) != 0},
        b_{setup.node().get_int("transB", 0) != 0, setup.node().get_int("transBatchB", 0) != 0} {
    if (!b_.batch_inside) weights_ = Weights(setup, 1, b_.is_transposed);
  }

  void run(Context& ctx) const override {
    const bool is_packed = weights_.is_packed();
    const Tensor a = a_.with_batch_outside(ctx, ctx.input(0));
    const Tensor b = is_packed ? Tensor() : b_.with_batch_outside(ctx, ctx.input(1));
    MatMulShapes s(a_.read_as(a.shape()), b_.read_as(is_packed ? weights_.shape(ctx) : b.shape()));
    if (!a_.is_transposed) s.merge_rows();
    Tensor& y = ctx.output(0, a.dtype(), s.result);
    dispatch<float, double>(a.dtype(), [&]<class T>() {
      const auto locate = [&](Product<T>& p) {
        p.a = a_.matrix<T>(a, s.a_index(p.item), s.m, s.k);
        p.b = is_packed ? weights_.matrix<T>(ctx, s.b_index(p.item), s.k, s.n)
                        : b_.matrix<T>(b, s.b_index(p.item), s.k, s.n);
        p.c = y.data<T>() + p.item * s.m * s.n;
      };
      gemm_batch<T>(ctx, s.count,
                    {.m = s.m, .n = s.n, .k = s.k, .c_stride = s.n, .epilogue = {.alpha = alpha_}},
                    locate, GemmTuning::of(ctx));
    });
  }

 private:
  float alpha_;
  Storage a_, b_;
  Weights weights_;
};

KernelDef definition(const char* op_type) {
  return with_product_types(KernelDef(op_type, 1), {})
      .domain("com.microsoft")
      .create<FusedMatMul>();
}

OL_REGISTER(definition("FusedMatMul"));
OL_REGISTER(definition("TransposeMatMul"));

}  // namespace
}  // namespace onnx_light
