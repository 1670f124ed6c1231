// ArrayFeatureExtractor, Binarizer and LabelEncoder, of ai.onnx.ml.
#include "kernels/indexing/gather.h"
#include "kernels/indexing/positions.h"
#include "kernels/ml/vocabulary.h"
#include "kernels/shape/concat.h"

namespace onnx_light {
namespace {

void run_array_feature_extractor(Context& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  const AroundAxis around(x.shape(), normalize_axis(-1, x.rank()));
  Scratch<int64_t> positions(indices.size());
  AxisIndices(ctx, indices, around.extent, 1)(0, indices.size(), positions.data());
  Shape shape = x.rank() == 1 ? Shape{1, 0} : x.shape();
  shape.back() = indices.size();
  gather_along_axis(ctx, x, around, positions.data(), indices.size(),
                    ctx.output(0, x.dtype(), shape));
}

template <class T>
void binarize(const T* __restrict x, T* __restrict y, int64_t count, float threshold) {
  using Compared = std::conditional_t<std::is_same_v<T, float>, float, double>;
  const auto above = [=](T value) {
    return static_cast<Compared>(value) > threshold ? T{1} : T{0};
  };
  constexpr int kBlock = 16;  // A fixed length is what the compiler vectorises at -O2.
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int k = 0; k < kBlock; ++k) y[i + k] = above(x[i + k]);
  }
  for (; i < count; ++i) y[i] = above(x[i]);
}

void run_binarizer(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  const float threshold = ctx.node().get_float("threshold", 0);
  dispatch<float, double, int32_t, int64_t>(x.dtype(), [&]<class T>() {
    ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
      binarize(x.data<T>() + begin, y.data<T>() + begin, end - begin, threshold);
    });
  });
}

// The one attribute whose name starts so.
Tensor one_list(const Node& node, std::string_view prefix) {
  Tensor values;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.starts_with(prefix)) continue;
    OL_CHECK(!values.defined(), "only one ", prefix, "* attribute may be set");
    values = attribute_values(node, attribute.name);
  }
  OL_CHECK(values.defined(), "one ", prefix, "* attribute must be set");
  return values;
}

Tensor default_label(const Node& node, DType type) {
  if (node.has("default_tensor")) return attribute_values(node, "default_tensor");
  Tensor label(type, {1});
  if (type == DType::String) {
    *label.data<std::string>() = node.get_string("default_string", "_Unused");
  } else if (kFloats.contains(type)) {
    const float value = node.get_float("default_float", -0.0f);
    convert(DType::Float, &value, type, label.raw(), 1);
  } else {
    const int64_t value = node.get_int("default_int64", -1);
    convert(DType::Int64, &value, type, label.raw(), 1);
  }
  return label;
}

// The first version maps a list of strings to their positions, or positions to the strings.
Tensor read_labels(const Setup& setup, bool are_keys) {
  if (setup.opset() >= 2) return one_list(setup.node(), are_keys ? "keys_" : "values_");
  if (setup.key_type() == DType::Undefined) unsupported("an input whose type is not declared");
  const Tensor classes = attribute_values(setup.node(), "classes_strings");
  const bool are_strings = are_keys == (setup.key_type() == DType::String);
  return are_strings ? classes : Tensor::from_ints(all_axes(classes.size()));
}

class LabelEncoder : public Kernel {
 public:
  explicit LabelEncoder(Setup& setup) : keys_(read_labels(setup, true)) {
    const Tensor values = read_labels(setup, false);
    const Tensor fallback = default_label(setup.node(), values.dtype());
    OL_CHECK(values.size() == keys_.keys().size() && fallback.size() == 1, keys_.keys().size(),
             " keys need as many values and one default, not ", values.size(), " and ",
             fallback.size());
    const auto part = [&](int64_t i) -> const Tensor& { return i == 0 ? values : fallback; };
    labels_ = concatenate(setup, 2, part, 0, false);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const auto locate = [&](int64_t first, int64_t count, int64_t* positions) {
      keys_.find(x, first, count, positions);
    };
    gather_located(ctx, labels_, locate, x.size(), 1, ctx.output(0, labels_.dtype(), x.shape()));
  }

 private:
  Vocabulary keys_;
  Tensor labels_;  // The values, and then the default.
};

constexpr const char* kDomain = "ai.onnx.ml";
constexpr TypeSet kFeatures = DType::Float | DType::Double | DType::Int32 | DType::Int64;

OL_REGISTER(KernelDef("ArrayFeatureExtractor", 1)
                .domain(kDomain)
                .types(kFeatures | DType::String)
                .parallel()
                .run(run_array_feature_extractor));
OL_REGISTER(
    KernelDef("Binarizer", 1).domain(kDomain).types(kFeatures).parallel().run(run_binarizer));
OL_REGISTER(KernelDef("LabelEncoder", 1)
                .domain(kDomain)
                .types(kFeatures | DType::Int16 | DType::String)
                .parallel(8192)
                .create<LabelEncoder>());

}  // namespace
}  // namespace onnx_light
