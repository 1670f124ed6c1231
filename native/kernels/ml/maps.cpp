// ZipMap, DictVectorizer and CastMap, of ai.onnx.ml.
#include <algorithm>
#include <numeric>

#include "kernels/ml/scores.h"
#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

class ZipMap : public Kernel {
 public:
  explicit ZipMap(Setup& setup) : labels_(read_class_labels(setup.node(), "classlabels_int64s")) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const FeatureRows shape(x);
    OL_CHECK(shape.width == labels_.size(), "there are ", labels_.size(),
             " classes, but the input is of shape ", x.shape());
    Value maps = Value::sequence(DType::Float);
    maps.items().reserve(shape.rows);
    for (int64_t row = 0; row < shape.rows; ++row) {
      maps.items().push_back(Value::map(labels_, x.view(row * shape.width, {shape.width})));
    }
    ctx.set_output(0, std::move(maps));
  }

 private:
  Tensor labels_;
};

void copy_one(const Tensor& source, int64_t from, Tensor& target, int64_t to) {
  const int64_t size = source.item_size();
  copy_elements(source.dtype(), source.raw() + from * size, target.raw() + to * size, 1);
}

class DictVectorizer : public Kernel {
 public:
  explicit DictVectorizer(Setup& setup)
      : vocabulary_(attribute_values(setup.node(), setup.node().has("string_vocabulary")
                                                       ? "string_vocabulary"
                                                       : "int64_vocabulary")),
        places_(vocabulary_.keys().size()) {
    vocabulary_.find(vocabulary_.keys(), 0, places_.size(), places_.data());
  }

  void run(Context& ctx) const override {
    const Tensor &keys = ctx.input_value(0).map_keys(), &values = ctx.input_value(0).map_values();
    const int64_t size = places_.size();
    Scratch<int64_t> positions(keys.size());
    vocabulary_.find(keys, 0, keys.size(), positions.data());
    Tensor y = Tensor::zeros(values.dtype(), {1, size});
    for (int64_t i = 0; i < keys.size(); ++i) {
      if (positions[i] < size) copy_one(values, i, y, positions[i]);
    }
    for (int64_t i = 0; i < size; ++i) {
      if (places_[i] != i) copy_one(y, places_[i], y, i);
    }
    ctx.set_output(0, std::move(y));
  }

 private:
  Vocabulary vocabulary_;
  std::vector<int64_t> places_;  // Where each word is looked up: elsewhere, if it is repeated.
};

// The specification does not say how; onnxruntime prints six decimals.
Tensor as_decimals(const Tensor& numbers) {
  Tensor texts(DType::String, numbers.shape());
  for (int64_t i = 0; i < numbers.size(); ++i) {
    texts.data<std::string>()[i] = std::to_string(numbers.data<float>()[i]);
  }
  return texts;
}

void run_cast_map(Context& ctx) {
  const Node& node = ctx.node();
  constexpr DType kTypes[] = {DType::Float, DType::String, DType::Int64};
  const DType type = kTypes[node.get_choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const bool is_sparse = node.get_choice("map_form", {"DENSE", "SPARSE"});
  const Tensor& given = ctx.input_value(0).map_values();
  const bool prints = type == DType::String && given.dtype() == DType::Float;
  const Tensor values = prints ? as_decimals(given) : ctx.cast(given, type);
  const int64_t* keys = ctx.input_value(0).map_keys().data<int64_t>();

  Tensor y = Tensor::zeros(type, {1, is_sparse ? node.get_int("max_map", 1) : values.size()});
  if (is_sparse) {
    if (type == DType::String) std::fill_n(y.data<std::string>(), y.size(), "0.f");
    for (int64_t i = 0; i < values.size(); ++i) {
      OL_CHECK(keys[i] >= 0, "a sparse map cannot have the key ", keys[i]);
      if (keys[i] < y.size()) copy_one(values, i, y, keys[i]);
    }
  } else {
    std::vector<int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
    for (int64_t i = 0; i < values.size(); ++i) copy_one(values, order[i], y, i);
  }
  ctx.set_output(0, std::move(y));
}

OL_REGISTER(KernelDef("ZipMap", 1).domain(kMlDomain).types(DType::Float).create<ZipMap>());
OL_REGISTER(KernelDef("DictVectorizer", 1)
                .domain(kMlDomain)
                .types(DType::Float | DType::Double | DType::Int64 | DType::String)
                .create<DictVectorizer>());
OL_REGISTER(KernelDef("CastMap", 1)
                .domain(kMlDomain)
                .types(DType::Float | DType::String)
                .run(run_cast_map));

}  // namespace
}  // namespace onnx_light
