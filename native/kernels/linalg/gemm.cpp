// Gemm, and com.microsoft's FusedGemm, which adds an activation.
#include "core/strided.h"
#include "kernels/linalg/activated.h"
#include "kernels/linalg/operands.h"

namespace onnx_light {
namespace {

class Gemm : public Kernel {
 public:
  explicit Gemm(Setup& setup)
      : alpha_(setup.node().get_float("alpha", 1)),
        beta_(setup.node().get_float("beta", 1)),
        transposes_a_(setup.node().get_int("transA", 0)),
        transposes_b_(setup.node().get_int("transB", 0)),
        b_(setup, 1, transposes_b_),
        activation_(setup.node().domain.empty() ? Activation() : Activation::of(setup)) {}

  void run(Context& ctx) const override {
    const Tensor& a = ctx.input(0);
    const Shape shape = result_shape(a.shape(), b_.shape(ctx), ctx.opset());
    const Tensor* c = ctx.optional_input(2);
    if (c) broadcast_strides(c->shape(), shape);  // Raises unless it fits.
    if (beta_ == 0) c = nullptr;
    Tensor& y = ctx.output(0, a.dtype(), shape);
    if (y.size() == 0) return;
    if (a.dtype() == DType::Int64 && (alpha_ != 1 || (c && beta_ != 1))) {
      multiply<int64_t>(ctx, 1, nullptr, y);
      return scale_integers(ctx, c, y);
    }
    dispatch_product(a.dtype(), [&]<class T>() { multiply<T>(ctx, alpha_, c, y); });
  }

 private:
  Shape result_shape(Shape a, const Shape& b, int opset) const {
    OL_CHECK(a.size() == 2 || (opset >= 29 && !a.empty()), "A must be a matrix, not ", a);
    OL_CHECK(b.size() == 2, "B must be a matrix, not ", b);
    if (transposes_a_ && a.size() > 1) std::swap(a[a.size() - 2], a.back());
    OL_CHECK(a.back() == b[transposes_b_], "A has ", a.back(), " columns but B has ",
             b[transposes_b_], " rows, after transposing");
    a.back() = b[!transposes_b_];
    return a;
  }

  template <class T>
  void multiply(Context& ctx, T alpha, const Tensor* c, Tensor& y) const {
    const Tensor& a = ctx.input(0);
    const bool transposed = transposes_a_ && a.rank() > 1;
    const int64_t n = y.dim(-1), k = a.dim(transposed ? -2 : -1), rows = y.size() / n;
    const int64_t m = transposed ? a.dim(-1) : rows;
    Product<T> product{.m = m, .n = n, .k = k, .b = b_.matrix<T>(ctx, 0, k, n), .c_stride = n};
    product.epilogue.alpha = alpha;
    const Tensor addend = c ? add_to_epilogue(ctx, *c, y.shape(), product.epilogue) : Tensor();
    const auto locate = [&](Product<T>& p) {
      const T* data = a.data<T>() + p.item * m * k;
      p.a = transposed ? Matrix<T>{data, 1, m} : Matrix<T>{data, k, 1};
      p.c = y.data<T>() + p.item * m * n;
      if (p.epilogue.addend) p.epilogue.addend += p.item * m * p.epilogue.addend_stride;
      if (p.epilogue.row_bias) p.epilogue.row_bias += p.item * m;
    };
    const Activated activated(activation_, product);
    gemm_batch<T>(ctx, rows / m, product, locate, GemmTuning::of(ctx));
  }

  // Returns the tensor that the epilogue reads.
  template <class T>
  Tensor add_to_epilogue(Context& ctx, const Tensor& c, Shape shape, Epilogue<T>& epilogue) const {
    const int64_t n = shape.back(), columns = c.rank() > 0 ? c.dim(-1) : 1;
    const bool is_one_row = c.size() == columns;
    if (is_one_row || columns == n) {
      Tensor addend =
          is_one_row ? broadcast_to(ctx, c.reshaped({columns}), {n}) : broadcast_to(ctx, c, shape);
      epilogue.addend = addend.data<T>(), epilogue.addend_stride = is_one_row ? 0 : n;
      epilogue.beta = beta_;
      return addend;
    }
    shape.back() = 1;
    Tensor bias = broadcast_to(ctx, c, shape).clone();
    T* values = bias.data<T>();
    for (int64_t i = 0; i < bias.size(); ++i) values[i] *= static_cast<T>(beta_);
    epilogue.row_bias = values;
    return bias;
  }

  // Fractions scale the exact product in double, and the sum is truncated.
  void scale_integers(Context& ctx, const Tensor* c, Tensor& y) const {
    const auto as_doubles = [&](const Tensor& wide) {
      return ctx.cast(ctx.cast(wide, ctx.key_type()), DType::Double);
    };
    Tensor scaled = as_doubles(y);
    const Tensor addend = c ? broadcast_to(ctx, as_doubles(*c), y.shape()) : Tensor();
    double* values = scaled.data<double>();
    for (int64_t i = 0; i < y.size(); ++i) {
      values[i] = values[i] * alpha_ + (c ? addend.raw<double>()[i] * beta_ : 0);
    }
    ctx.set_output(0, ctx.cast(scaled, ctx.key_type()));
  }

  float alpha_, beta_;
  bool transposes_a_, transposes_b_;
  Weights b_;
  Activation activation_;
};

OL_REGISTER(with_product_types(KernelDef("Gemm", 7), kWideIntegers).create<Gemm>());
OL_REGISTER(with_gemm_tuning(KernelDef("FusedGemm", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .create<Gemm>());

}  // namespace
}  // namespace onnx_light
