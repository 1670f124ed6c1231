// GroupedMatMul. The tokens that chose a group are gathered, so that its weights are read once.
#include <algorithm>

#include "kernels/linalg/operands.h"

namespace onnx_light {
namespace {

// The choices, sorted by group: those of group g are order[starts[g]] to order[starts[g + 1] - 1].
struct Routing {
  Routing(const Tensor& indices, int64_t groups)
      : starts(checked_add(groups, 2)), order(indices.size()) {
    const int64_t* chosen = indices.data<int64_t>();
    std::fill_n(starts.data(), groups + 2, 0);
    for (int64_t i = 0; i < indices.size(); ++i) {
      OL_CHECK(chosen[i] >= 0 && chosen[i] < groups, "group index ", chosen[i], " is outside [0, ",
               groups, ")");
      ++starts[chosen[i] + 2];
    }
    for (int64_t g = 2; g < groups + 2; ++g) starts[g] += starts[g - 1];
    for (int64_t i = 0; i < indices.size(); ++i) order[starts[chosen[i] + 1]++] = i;
  }

  Scratch<int64_t> starts, order;
};

class GroupedMatMul : public Kernel {
 public:
  explicit GroupedMatMul(Setup& setup)
      : transposed_(setup.node().get_int("transB", 0)), weights_(setup, 1, transposed_) {}

  void run(Context& ctx) const override {
    const Tensor &x = ctx.input(0), &indices = ctx.input(2), *bias = ctx.optional_input(3);
    const Shape& w = weights_.shape(ctx);
    OL_CHECK(x.rank() == 2 && w.size() == 3 && w[1 + transposed_] == x.dim(1), "the input ",
             x.shape(), " does not fit the weights ", w);
    OL_CHECK(indices.rank() == 2 && indices.dim(0) == x.dim(0), "group_indices ", indices.shape(),
             " must have a row for each of ", x.dim(0), " tokens");
    const Shape bias_shape{w[0], w[2 - transposed_]};
    OL_CHECK(!bias || bias->shape() == bias_shape, "the bias must have the shape ", bias_shape);
    Tensor& y = ctx.output(0, x.dtype(), {x.dim(0), indices.dim(1), bias_shape[1]});
    if (y.size() == 0) return;
    const Routing routing(ctx.cast(indices, DType::Int64), w[0]);
    dispatch<float, double>(x.dtype(), [&]<class T>() {
      for (int64_t group = 0; group < w[0]; ++group) multiply<T>(ctx, routing, group, y);
    });
  }

 private:
  template <class T>
  void multiply(Context& ctx, const Routing& routing, int64_t group, Tensor& y) const {
    const int64_t* choices = routing.order.data() + routing.starts[group];
    const int64_t m = routing.starts[group + 1] - routing.starts[group];
    const int64_t n = y.dim(2), k = ctx.input(0).dim(1);
    if (m == 0) return;
    Scratch<T> tokens(checked_mul(m, k)), results(m * n);
    for (int64_t i = 0; i < m; ++i) {
      std::copy_n(ctx.input(0).data<T>() + choices[i] / y.dim(1) * k, k, tokens.data() + i * k);
    }
    const auto scatter = [&](const Product<T>& p, const Block& block) {
      for (int64_t i = block.row; i < block.row + block.rows; ++i) {
        std::copy_n(p.c + i * n + block.column, block.columns,
                    y.raw<T>() + choices[i] * n + block.column);
      }
    };
    const FunctionRef<void(const Product<T>&, const Block&)> on_finished(scatter);
    Product<T> product{.m = m,
                       .n = n,
                       .k = k,
                       .a = {tokens.data(), k},
                       .b = weights_.matrix<T>(ctx, group, k, n),
                       .c = results.data(),
                       .c_stride = n,
                       .on_finished = &on_finished};
    if (ctx.has_input(3)) product.epilogue.column_bias = ctx.input(3).data<T>() + group * n;
    gemm(ctx, product, GemmTuning::of(ctx));
  }

  bool transposed_;
  Weights weights_;
};

OL_REGISTER(with_product_types(KernelDef("GroupedMatMul", 29), {}).create<GroupedMatMul>());

}  // namespace
}  // namespace onnx_light
