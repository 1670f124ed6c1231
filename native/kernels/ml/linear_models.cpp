// LinearRegressor and LinearClassifier, of ai.onnx.ml.
#include "kernels/linalg/gemm.h"
#include "kernels/ml/scores.h"

namespace onnx_light {
namespace {

class LinearScores {
 public:
  LinearScores(const Setup& setup, int64_t targets)
      : targets_(targets), intercepts_(setup.node().get_floats("intercepts")) {
    const std::vector<float>& coefficients = setup.node().get_floats("coefficients");
    OL_CHECK(targets > 0 && !coefficients.empty() && coefficients.size() % targets == 0,
             coefficients.size(), " coefficients do not make ", targets, " equal rows");
    OL_CHECK(intercepts_.empty() || std::ssize(intercepts_) == targets, "intercepts must have ",
             targets, " entries, not ", intercepts_.size());
    width_ = coefficients.size() / targets;
    memory_ = Tensor(DType::Float, {packed_b_size<float>(setup.isa(), width_, targets)});
    weights_ = pack_b(setup.isa(), Matrix<float>{coefficients.data(), width_}.transposed(), width_,
                      targets, memory_.data<float>());
  }

  int64_t targets() const { return targets_; }

  // Calls finish(first_row, rows) for each block, while its scores are in the cache.
  void compute(const Context& ctx, float* scores, int64_t stride,
               FunctionRef<void(int64_t, int64_t)> finish) const {
    const FeatureRows shape(ctx.input(0));
    OL_CHECK(shape.width == width_, "the coefficients are for ", width_,
             " features, but the input is of shape ", ctx.input(0).shape());
    const Tensor x = ctx.cast(ctx.input(0), DType::Float);
    constexpr int64_t kBlockRows = 16 * kStripRows;
    ctx.parallel_for(shape.rows, width_ * targets_ + 1, [&](int64_t first, int64_t end) {
      for (; first < end; first += kBlockRows) {
        Product<float> product{.m = std::min(kBlockRows, end - first),
                               .n = targets_,
                               .k = width_,
                               .a = {x.data<float>() + first * width_, width_},
                               .b = weights_,
                               .c = scores + first * stride,
                               .c_stride = stride};
        product.epilogue.column_bias = intercepts_.empty() ? nullptr : intercepts_.data();
        gemm_serial(ctx.isa(), product);
        finish(first, product.m);
      }
    });
  }

 private:
  int64_t targets_, width_;
  std::vector<float> intercepts_;
  Tensor memory_;
  Matrix<float> weights_;
};

class LinearRegressor : public Kernel {
 public:
  explicit LinearRegressor(Setup& setup)
      : scores_(setup, setup.node().get_int("targets", 1)),
        transform_(read_transform(setup.node())) {}

  void run(Context& ctx) const override {
    const int64_t rows = FeatureRows(ctx.input(0)).rows, targets = scores_.targets();
    float* y = ctx.output(0, DType::Float, {rows, targets}).data<float>();
    scores_.compute(ctx, y, targets, [&](int64_t first, int64_t count) {
      transform_scores(ctx.isa(), transform_, y + first * targets, count, targets);
    });
  }

 private:
  LinearScores scores_;
  Transform transform_;
};

class LinearClassifier : public Kernel {
 public:
  explicit LinearClassifier(Setup& setup)
      : labels_(read_class_labels(setup.node(), "classlabels_ints")),
        scores_(setup, score_count(setup.node(), labels_)),
        transform_(read_transform(setup.node())) {
    OL_CHECK(scores_.targets() == labels_.size() || (scores_.targets() == 1 && labels_.size() == 2),
             scores_.targets(), " intercepts do not fit ", labels_.size(), " classes");
  }

  void run(Context& ctx) const override {
    const int64_t rows = FeatureRows(ctx.input(0)).rows, classes = labels_.size();
    Tensor& labels = ctx.output(0, labels_.dtype(), {rows});
    float* y = ctx.output(1, DType::Float, {rows, classes}).data<float>();
    // One score for two classes is the second's margin.
    const bool is_margin = scores_.targets() < classes;
    scores_.compute(ctx, y + is_margin, classes, [&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row) {
        if (is_margin) y[2 * row] = -y[2 * row + 1];
        put_label(labels_, best_of(y + row * classes, classes), labels, row);
      }
      transform_scores(ctx.isa(), transform_, y + first * classes, count, classes);
    });
  }

 private:
  static int64_t score_count(const Node& node, const Tensor& labels) {
    const int64_t intercepts = node.get_floats("intercepts").size();
    return intercepts ? intercepts : labels.size();
  }

  Tensor labels_;
  LinearScores scores_;
  Transform transform_;
};

// An element is one multiply-add.
KernelDef linear_kernel(const char* op_type) {
  return KernelDef(op_type, 1).domain(kMlDomain).types(kFeatureTypes).parallel(262144);
}

OL_REGISTER(linear_kernel("LinearRegressor").create<LinearRegressor>());
OL_REGISTER(linear_kernel("LinearClassifier").create<LinearClassifier>());

}  // namespace
}  // namespace onnx_light
