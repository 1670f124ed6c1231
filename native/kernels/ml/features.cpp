// ArrayFeatureExtractor, Binarizer and the encoders of categories, of ai.onnx.ml.
#include "kernels/indexing/gather.h"
#include "kernels/indexing/positions.h"
#include "kernels/ml/scores.h"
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

// Replaces each key by its value, and anything else by the node's default.
class Mapping {
 public:
  Mapping(const Setup& setup, Tensor keys, const Tensor& values) : keys_(std::move(keys)) {
    const Tensor fallback = default_label(setup.node(), values.dtype());
    OL_CHECK(values.size() == keys_.keys().size() && fallback.size() == 1, keys_.keys().size(),
             " keys need as many values and one default, not ", values.size(), " and ",
             fallback.size());
    const auto part = [&](int64_t i) -> const Tensor& { return i == 0 ? values : fallback; };
    labels_ = concatenate(setup, 2, part, 0, false);
  }

  void apply(Context& ctx) const {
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

class LabelEncoder : public Kernel {
 public:
  explicit LabelEncoder(Setup& setup)
      : mapping_(setup, read_labels(setup, true), read_labels(setup, false)) {}

  void run(Context& ctx) const override { mapping_.apply(ctx); }

 private:
  Mapping mapping_;
};

class CategoryMapper : public Kernel {
 public:
  explicit CategoryMapper(Setup& setup)
      : CategoryMapper(setup, attribute_values(setup.node(), "cats_strings"),
                       attribute_values(setup.node(), "cats_int64s")) {}

  void run(Context& ctx) const override {
    (ctx.input(0).dtype() == DType::String ? to_numbers_ : to_strings_).apply(ctx);
  }

 private:
  CategoryMapper(const Setup& setup, const Tensor& strings, const Tensor& numbers)
      : to_numbers_(setup, strings, numbers), to_strings_(setup, numbers, strings) {}

  Mapping to_numbers_, to_strings_;
};

class OneHotEncoder : public Kernel {
 public:
  explicit OneHotEncoder(Setup& setup)
      : categories_(attribute_values(setup.node(), setup.node().get_strings("cats_strings").empty()
                                                       ? "cats_int64s"
                                                       : "cats_strings")),
        allows_unknown_(setup.node().get_int("zeros", 1)) {}

  void run(Context& ctx) const override {
    const Tensor& given = ctx.input(0);
    const Tensor x = given.dtype() == DType::String ? given : ctx.cast(given, DType::Int64);
    const int64_t count = categories_.keys().size();
    Shape shape = x.shape();
    shape.push_back(count);
    float* y = ctx.output(0, DType::Float, shape).data<float>();
    ctx.parallel_for(x.size(), count, [&](int64_t first, int64_t end) {
      Scratch<int64_t> positions(end - first);
      categories_.find(x, first, end - first, positions.data());
      std::fill(y + first * count, y + end * count, 0.0f);
      for (int64_t i = first; i < end; ++i) {
        const int64_t position = positions[i - first];
        OL_CHECK(position < count || allows_unknown_, "element ", i,
                 " is of no known category, and 'zeros' is 0");
        if (position < count) y[i * count + position] = 1;
      }
    });
  }

 private:
  Vocabulary categories_;
  bool allows_unknown_;
};

OL_REGISTER(KernelDef("ArrayFeatureExtractor", 1)
                .domain(kMlDomain)
                .types(kFeatureTypes | DType::String)
                .parallel()
                .run(run_array_feature_extractor));
OL_REGISTER(
    KernelDef("Binarizer", 1).domain(kMlDomain).types(kFeatureTypes).parallel().run(run_binarizer));
OL_REGISTER(KernelDef("LabelEncoder", 1)
                .domain(kMlDomain)
                .types(kFeatureTypes | DType::Int16 | DType::String)
                .parallel(8192)
                .create<LabelEncoder>());
OL_REGISTER(KernelDef("CategoryMapper", 1)
                .domain(kMlDomain)
                .types(DType::Int64 | DType::String)
                .parallel(8192)
                .create<CategoryMapper>());
OL_REGISTER(KernelDef("OneHotEncoder", 1)
                .domain(kMlDomain)
                .types(kFeatureTypes | DType::String)
                .parallel()
                .create<OneHotEncoder>());

}  // namespace
}  // namespace onnx_light
