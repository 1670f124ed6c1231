// com.microsoft.MatMulNBits: floats times weights that are quantised in blocks.
#include <algorithm>

#include "kernels/linalg/gemm.h"
#include "kernels/quantization/block_weights.h"
#include "kernels/quantization/dense_tail.h"
#include "kernels/quantization/dot_products.h"

namespace onnx_light {
namespace {

enum Input { kA, kB, kScales, kZeroPoints, kGroups };

constexpr int64_t kInt8Accuracy = 4;
// From this many rows of floats on, it pays to dequantise a panel once for all of them.
constexpr int64_t kFewestRowsToDequantize = 7;
constexpr int64_t kActivationBytesInCache = 256 << 10;
constexpr double kWeightsPerTask = 1 << 16;  // Times rows: about a microsecond.
constexpr int64_t kTasksPerThread = 4;

// Rows of `padded` floats that end in zeros.
Tensor pad_rows(const Tensor& a, int64_t rows, int64_t k, int64_t padded) {
  if (k == padded) return a;
  Tensor result = Tensor::zeros(DType::Float, {rows, padded});
  for (int64_t i = 0; i < rows; ++i) {
    std::copy_n(a.data<float>() + i * k, k, result.data<float>() + i * padded);
  }
  return result;
}

class MatMulNBits : public Kernel {
 public:
  explicit MatMulNBits(Setup& setup)
      : format_(setup.node()),
        quantizes_a_(setup.node().get_int("accuracy_level", 0) == kInt8Accuracy),
        dot_products_(has_dot_products(setup.isa())),
        activation_(Activation::of(setup)) {
    const Tensor *b = setup.constant(kB), *scales = setup.constant(kScales),
                 *zeros = setup.constant(kZeroPoints);
    if (!b || b->size() == 0 || !scales || (!zeros && setup.has_input(kZeroPoints)) ||
        setup.has_input(kGroups)) {
      return;
    }
    packed_ = BlockWeights(setup, StoredBlocks(setup, format_, *b, *scales, zeros));
    for (int input : {kB, kScales, kZeroPoints}) {
      if (setup.has_input(input)) setup.drop_constant(input);
    }
  }

  void run(Context& ctx) const override {
    const Tensor& a = ctx.input(kA);
    OL_CHECK(a.rank() > 0 && a.dim(-1) == format_.k, "A of shape ", a.shape(),
             " does not end in K, which is ", format_.k);
    Shape shape = a.shape();
    shape.back() = format_.n;
    const DenseTail tail(ctx, kNBitsBias, shape, activation_);
    Tensor y(DType::Float, shape);
    if (y.size() > 0) compute(ctx, tail, y);
    tail.set_output(ctx, y);
  }

 private:
  void compute(Context& ctx, const DenseTail& tail, Tensor& y) const {
    const auto finish = [&](const Product<float>& p, const Block& block) {
      tail.finish(p.c, p.c_stride, block);
    };
    const FunctionRef<void(const Product<float>&, const Block&)> on_finished(finish);
    Product<float> product{.m = y.size() / format_.n,
                           .n = format_.n,
                           .k = format_.k,
                           .a = {ctx.input(kA).data<float>(), format_.k},
                           .c = y.data<float>(),
                           .c_stride = format_.n,
                           .epilogue = {.column_bias = tail.bias},
                           .on_finished = tail.has_more_than_bias() ? &on_finished : nullptr};
    if (packed_.defined()) return multiply(ctx, packed_.matrix(), product);
    if (ctx.input(kB).size() == 0) {  // It stands for a projection that is left out.
      product.k = 0;
      return gemm(ctx, product, GemmTuning::of(ctx));
    }
    const StoredBlocks stored(ctx, format_, ctx.input(kB), ctx.input(kScales),
                              ctx.optional_input(kZeroPoints));
    if (!ctx.has_input(kGroups)) return multiply(ctx, BlockWeights(ctx, stored).matrix(), product);
    const Tensor weights = stored.dequantize(ctx, ctx.input(kGroups));
    product.b = {weights.data<float>(), 1, format_.k};
    gemm(ctx, product, GemmTuning::of(ctx));
  }

  void multiply(Context& ctx, const BlockMatrix& b, Product<float> product) const {
    const Isa isa = ctx.isa();
    const int64_t m = product.m, k = b.padded_k();
    if (!quantizes_a_ && m >= kFewestRowsToDequantize) {
      const auto dequantize = [&](const PanelRequest<float>& request) {
        OL_SIMD(isa, dequantize_blocks)(b, request);
      };
      const FunctionRef<void(const PanelRequest<float>&)> supply(dequantize);
      product.supply_b = &supply;
      GemmTuning tuning = GemmTuning::of(ctx);  // Its tiles must start where a vector does.
      tuning.tile_n = round_up(tuning.tile_n, panel_width<float>(isa));
      return gemm(ctx, product, tuning);
    }
    const Tensor a = pad_rows(ctx.input(kA), m, b.k, k);
    const float *reals = a.data<float>(), *bias = product.epilogue.column_bias;
    if (!quantizes_a_) {
      return for_each_tile(
          ctx, product, [&](int64_t row, int64_t rows, int64_t first, int64_t last) {
            OL_SIMD(isa, multiply_block_reals)(
                b, {rows, reals + row * k, nullptr, nullptr, 0, bias, product.c + row * b.n}, first,
                last);
          });
    }
    Scratch<int8_t> codes(m * k);
    Scratch<ActivationBlock> blocks(m * b.blocks);
    ctx.parallel_for(m, 4 * k, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        OL_SIMD(isa, quantize_activations)(b, reals + i * k, &codes[i * k], &blocks[i], m);
      }
    });
    for_each_tile(ctx, product, [&](int64_t row, int64_t rows, int64_t first, int64_t last) {
      OL_SIMD(isa, multiply_block_codes)(
          b, {rows, nullptr, &codes[row * k], &blocks[row], m, bias, product.c + row * b.n}, first,
          last, dot_products_);
    });
  }

  // Calls body(first row, rows, first panel, last panel) to cover the result.
  void for_each_tile(Context& ctx, const Product<float>& product,
                     FunctionRef<void(int64_t, int64_t, int64_t, int64_t)> body) const {
    const GemmTuning tuning = GemmTuning::of(ctx);
    const int64_t m = product.m, width = OL_SIMD(ctx.isa(), block_panel_width)(),
                  panels = ceil_div(format_.n, width);
    const int64_t most_rows = std::min(tuning.tile_m, ceil_div(kActivationBytesInCache, format_.k));
    const int64_t rows = round_up(ceil_div(m, ceil_div(m, most_rows)), 8),
                  strips = ceil_div(m, rows);
    const int64_t worth = std::min<double>(1.0 * m * format_.n * format_.k / kWeightsPerTask,
                                           kTasksPerThread * ctx.threads());
    const bool is_parallel = ctx.threads() > 1 && worth >= tuning.minimum_tasks && worth > 1;
    const int64_t parts = is_parallel ? std::min(panels, round_up(worth, ctx.threads())) : 1;
    const auto run_task = [&](int64_t task, int) {
      const int64_t part = task / strips, row = task % strips * rows;
      const int64_t count = std::min(rows, m - row), first = panels * part / parts,
                    last = panels * (part + 1) / parts;
      body(row, count, first, last);
      if (!product.on_finished) return;
      const int64_t columns = std::min(product.n, last * width) - first * width;
      (*product.on_finished)(product, {row, count, first * width, columns});
    };
    ctx.count_tiles(parts * strips);
    run_tasks(ctx, is_parallel, parts * strips, run_task);
  }

  BlockFormat format_;
  bool quantizes_a_, dot_products_;
  Activation activation_;
  BlockWeights packed_;
};

KernelDef matmul_nbits(const char* domain) {
  return with_gemm_tuning(KernelDef("MatMulNBits", 1))
      .domain(domain)
      .types(DType::Float)
      .widen(kHalves, DType::Float)
      .create<MatMulNBits>();
}

OL_REGISTER(matmul_nbits("com.microsoft"));
OL_REGISTER(matmul_nbits(kInternalDomain).tuned_as("MatMulNBits", "com.microsoft"));

}  // namespace
}  // namespace onnx_light
