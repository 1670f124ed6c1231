// Scaler, Normalizer, Imputer and FeatureVectorizer, of ai.onnx.ml.
#include <algorithm>

#include "kernels/ml/feature_loops.h"
#include "kernels/ml/scores.h"
#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

class Scaler : public Kernel {
 public:
  explicit Scaler(Setup& setup)
      : offsets_(setup.node().get_floats("offset")), scales_(setup.node().get_floats("scale")) {
    width_ = std::max<int64_t>({std::ssize(offsets_), std::ssize(scales_), 1});
    // One value for all features is repeated, so that any input is rows of one length.
    const int64_t length = width_ == 1 ? kUniformRow : width_;
    for (auto [list, neutral] : {std::pair{&offsets_, 0.0f}, std::pair{&scales_, 1.0f}}) {
      if (list->size() <= 1) list->assign(length, list->empty() ? neutral : float{list->front()});
      OL_CHECK(std::ssize(*list) == length, "offset and scale must be of one length");
    }
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    OL_CHECK(width_ == 1 || (x.rank() > 0 && x.dim(-1) == width_), "the model scales ", width_,
             " features, but the input is of shape ", x.shape());
    const int64_t length = scales_.size(), size = x.size();
    if (x.dtype() == DType::Double) {
      const double* source = x.data<double>();
      float* y = ctx.output(0, DType::Float, x.shape()).data<float>();
      for (int64_t first = 0; first < size; first += length) {
        for (int64_t i = 0; i < std::min(length, size - first); ++i) {
          y[first + i] = (source[first + i] - offsets_[i]) * scales_[i];
        }
      }
      return;
    }
    const Tensor floats = ctx.cast(x, DType::Float);
    const float* source = floats.data<float>();
    float* y = ctx.output(0, DType::Float, x.shape()).data<float>();
    const auto scale = [&](int64_t row, int64_t rows, int64_t width) {
      OL_SIMD(ctx.isa(), scale_rows)(source + row * length, rows, width, offsets_.data(),
                                     scales_.data(), y + row * length);
    };
    ctx.parallel_for(size / length, length,
                     [&](int64_t row, int64_t end) { scale(row, end - row, length); });
    if (size % length) scale(size / length, 1, size % length);
  }

 private:
  static constexpr int64_t kUniformRow = 256;
  std::vector<float> offsets_, scales_;
  int64_t width_;
};

class Normalizer : public Kernel {
 public:
  explicit Normalizer(Setup& setup)
      : norm_(static_cast<Norm>(setup.node().get_choice("norm", {"MAX", "L1", "L2"}))) {}

  void run(Context& ctx) const override {
    const Tensor x = ctx.cast(ctx.input(0), DType::Float);
    const FeatureRows shape(x);
    float* y = ctx.output(0, DType::Float, x.shape()).data<float>();
    ctx.parallel_for(shape.rows, shape.width, [&](int64_t row, int64_t end) {
      OL_SIMD(ctx.isa(), normalize_rows)(x.data<float>() + row * shape.width, end - row,
                                         shape.width, norm_, y + row * shape.width);
    });
  }

 private:
  Norm norm_;
};

template <class T>
void impute(const T* __restrict x, const T* __restrict values, int64_t count, T missing,
            T* __restrict y) {
  const bool nan_is_missing = missing != missing;
  const auto one = [&](int64_t i) {
    const T value = x[i], other = values[i];
    y[i] = (value == missing) | (nan_is_missing & (value != value)) ? other : value;
  };
  constexpr int kBlock = 16;  // A fixed length is what the compiler vectorises at -O2.
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int k = 0; k < kBlock; ++k) one(i + k);
  }
  for (; i < count; ++i) one(i);
}

void run_imputer(Context& ctx) {
  const Node& node = ctx.node();
  const Tensor& x = ctx.input(0);
  const bool is_real = kFloats.contains(x.dtype());
  const char* name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  const Tensor given = ctx.cast(attribute_values(node, name), x.dtype());
  const int64_t width = x.rank() ? x.dim(-1) : 1;
  OL_CHECK(given.size() == 1 || given.size() == width, name, " has ", given.size(),
           " entries, but the input is of shape ", x.shape());
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  dispatch<float, double, int32_t, int64_t>(x.dtype(), [&]<class T>() {
    const T missing = is_real ? static_cast<T>(node.get_float("replaced_value_float", 0))
                              : static_cast<T>(node.get_int("replaced_value_int64", 0));
    Scratch<T> values(width);
    for (int64_t i = 0; i < width; ++i) values[i] = given.data<T>()[given.size() > 1 ? i : 0];
    ctx.parallel_for(width ? x.size() / width : 0, width, [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        impute(x.data<T>() + row * width, values.data(), width, missing, y.data<T>() + row * width);
      }
    });
  });
}

// An input that is wider than its entry is cut, and a narrower one is padded with zeros.
void run_feature_vectorizer(Context& ctx) {
  const Shape& widths = ctx.node().get_ints("inputdimensions");
  OL_CHECK(widths.size() == ctx.input_count(), "inputdimensions must have ", ctx.input_count(),
           " entries, not ", widths.size());
  const auto rows_of = [](const Tensor& x) { return x.rank() > 1 ? x.dim(0) : 1; };
  const int64_t rows = rows_of(ctx.input(0));
  int64_t total = 0;
  for (int64_t width : widths) {
    OL_CHECK(width >= 0, "an input cannot have ", width, " features");
    total = checked_add(total, width);
  }
  float* y = ctx.output(0, DType::Float, {rows, total}).data<float>();
  for (int i = 0; i < ctx.input_count() && rows; y += widths[i++]) {
    const Tensor x = ctx.cast(ctx.input(i), DType::Float);
    OL_CHECK(rows_of(x) == rows, "input ", i, " has ", rows_of(x), " rows, not ", rows);
    const int64_t width = x.size() / rows, kept = std::min(width, widths[i]);
    ctx.parallel_for(rows, widths[i], [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        float* after = std::copy_n(x.data<float>() + row * width, kept, y + row * total);
        std::fill_n(after, widths[i] - kept, 0);
      }
    });
  }
}

KernelDef on_features(const char* op_type) {
  return KernelDef(op_type, 1).domain(kMlDomain).types(kFeatureTypes).parallel();
}

OL_REGISTER(on_features("Scaler").create<Scaler>());
OL_REGISTER(on_features("Normalizer").create<Normalizer>());
OL_REGISTER(on_features("Imputer").run(run_imputer));
OL_REGISTER(on_features("FeatureVectorizer").run(run_feature_vectorizer));

}  // namespace
}  // namespace onnx_light
