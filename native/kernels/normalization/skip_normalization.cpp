// com.microsoft's normalisations of a sum: of a residual connection, or of embeddings. Each row is
// normalised while its sum is in the cache.
#include <algorithm>

#include "core/convert.h"
#include "core/kernel.h"
#include "kernels/normalization/standardize_loops.h"

namespace onnx_light {
namespace {

constexpr float kEpsilon = 1e-12f;
constexpr int64_t kRowsAtOnce = 16;

// Undefined for an optional input that is omitted.
Tensor vector_input(Context& ctx, int index, const char* name, int64_t length, DType type) {
  if (!ctx.has_input(index)) return {};
  const Tensor& tensor = ctx.input(index);
  OL_CHECK(tensor.shape() == Shape{length}, name, " must have ", length, " values, not the shape ",
           tensor.shape());
  return ctx.cast(tensor, type);
}

// `add_row` writes one row of `layers.x`.
template <class T>
void normalize_sums(Context& ctx, const Layers<T>& layers, int64_t rows,
                    FunctionRef<void(int64_t)> add_row) {
  const auto normalize = standardize_loops<T>(ctx.isa()).layers;
  ctx.parallel_for(rows, layers.length, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kRowsAtOnce) {
      const int64_t last = std::min(end, first + kRowsAtOnce);
      for (int64_t row = first; row < last; ++row) add_row(row);
      normalize(layers, first, last);
    }
  });
}

template <class T>
void normalize_skip(Context& ctx, const Tensor& x, const Tensor& skip, bool subtract_mean) {
  enum Output { kY, kMean, kInverseDeviation, kSum };
  const Shape shape = x.shape();
  const int64_t length = x.dim(-1), rows = shape.product(0, x.rank() - 1);
  const bool is_shared = x.rank() == 3 && (skip.shape() == shape.slice(1, 3) ||
                                           skip.shape() == Shape{1, shape[1], length});
  OL_CHECK(skip.shape() == shape || is_shared, "skip ", skip.shape(),
           " must have the input's shape ", shape, ", or that of one batch item");
  const T *in = x.data<T>(), *other = skip.data<T>();
  OL_CHECK(ctx.has_input(2), "gamma is required");
  const Tensor gamma = vector_input(ctx, 2, "gamma", length, x.dtype());
  const Tensor beta = subtract_mean ? vector_input(ctx, 3, "beta", length, x.dtype()) : Tensor();
  const Tensor bias = vector_input(ctx, subtract_mean ? 4 : 3, "bias", length, x.dtype());
  Tensor y = ctx.output_in_place(kY, x.dtype(), shape, {0, 1});
  Tensor sums = ctx.has_output(kSum) ? ctx.output_in_place(kSum, x.dtype(), shape, {1}) : y;
  T* const sum = sums.raw<T>();
  Layers<T> layers{.x = sum,
                   .y = y.raw<T>(),
                   .length = length,
                   .scale = {gamma.raw<T>()},
                   .bias = {beta.raw<T>()},
                   .epsilon = ctx.node().get_float("epsilon", kEpsilon),
                   .subtract_mean = subtract_mean,
                   .streams = false};
  Tensor mean, inverse_deviation;
  if (ctx.has_output(kMean) || ctx.has_output(kInverseDeviation)) {
    Shape each_row = shape;
    each_row.back() = 1;
    mean = Tensor(x.dtype(), each_row), inverse_deviation = Tensor(x.dtype(), each_row);
    layers.means = mean.raw<T>(), layers.inverse_deviations = inverse_deviation.raw<T>();
  }
  const auto add = standardize_loops<T>(ctx.isa()).add;
  const int64_t period = is_shared ? shape[1] : rows;
  normalize_sums<T>(ctx, layers, length > 0 || layers.means ? rows : 0, [&](int64_t row) {
    add(in + row * length, other + row % period * length, bias.raw<T>(), sum + row * length,
        length);
  });
  ctx.set_output(kY, ctx.cast(y, ctx.key_type()));
  if (ctx.has_output(kSum)) ctx.set_output(kSum, ctx.cast(sums, ctx.key_type()));
  if (ctx.has_output(kMean)) ctx.set_output(kMean, ctx.cast(mean, DType::Float));
  if (ctx.has_output(kInverseDeviation))
    ctx.set_output(kInverseDeviation, ctx.cast(inverse_deviation, DType::Float));
}

template <bool SubtractMean>
void run_skip(Context& ctx) {
  const Tensor &x = ctx.input(0), &skip = ctx.input(1);
  if (kHalves.contains(x.dtype())) {
    return normalize_skip<float>(ctx, ctx.cast(x, DType::Float), ctx.cast(skip, DType::Float),
                                 SubtractMean);
  }
  dispatch<float, double>(x.dtype(),
                          [&]<class T>() { normalize_skip<T>(ctx, x, skip, SubtractMean); });
}

// A table of embeddings, of which only the rows that are looked up are widened.
class Embedding {
 public:
  Embedding(Context& ctx, int index, const char* name, int64_t width)
      : table_(ctx.input(index)), name_(name), isa_(ctx.isa()) {
    OL_CHECK(table_.rank() == 2 && table_.dim(1) == width && table_.dtype() == ctx.key_type(), name,
             " must be a ", ctx.key_type(), " matrix of ", width, " columns, not ", table_.shape());
  }

  const float* row(int64_t id, float* memory) const {
    const int64_t rows = table_.shape()[0], width = table_.shape()[1];
    OL_CHECK(id >= 0 && id < rows, "the id ", id, " is outside the ", rows, " rows of ", name_);
    if (table_.dtype() == DType::Float) return table_.raw<float>() + id * width;
    convert(table_.dtype(), table_.raw() + id * width * table_.item_size(), DType::Float, memory,
            width, isa_);
    return memory;
  }

 private:
  const Tensor& table_;
  const char* name_;
  Isa isa_;
};

void run_embed(Context& ctx) {
  enum Input {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kMask,
    kPositionIds
  };
  const Shape& tokens = ctx.input(kIds).shape();
  OL_CHECK(tokens.size() == 2, "input_ids must be [batch, sequence], not ", tokens);
  const int64_t batch = tokens[0], length = tokens[1], width = ctx.input(kWords).dim(-1);
  const auto per_token = [&](Input input, const char* name) -> const int32_t* {
    if (!ctx.has_input(input)) return nullptr;
    const Shape& shape = ctx.input(input).shape();
    OL_CHECK(shape == tokens || (input == kPositionIds && shape == Shape{1, length}), name,
             " must have the shape ", tokens, ", not ", shape);
    return ctx.input(input).data<int32_t>();
  };
  const int32_t *ids = per_token(kIds, "input_ids"), *mask = per_token(kMask, "mask");
  const int32_t* segment_ids = per_token(kSegmentIds, "segment_ids");
  const int32_t* position_ids = per_token(kPositionIds, "position_ids");
  const int64_t period = position_ids ? ctx.input(kPositionIds).size() : length;
  const Embedding words(ctx, kWords, "word_embedding", width);
  const Embedding positions(ctx, kPositions, "position_embedding", width);
  const Embedding segments(ctx, segment_ids ? kSegments : kWords, "segment_embedding", width);
  OL_CHECK(ctx.has_input(kGamma) && ctx.has_input(kBeta), "gamma and beta are required");
  const Tensor gamma = vector_input(ctx, kGamma, "gamma", width, DType::Float);
  const Tensor beta = vector_input(ctx, kBeta, "beta", width, DType::Float);

  Tensor y(DType::Float, {batch, length, width});
  Tensor sum = ctx.has_output(2) ? Tensor(DType::Float, y.shape()) : y;
  const Layers<float> layers{.x = sum.raw<float>(),
                             .y = y.raw<float>(),
                             .length = width,
                             .scale = {gamma.raw<float>()},
                             .bias = {beta.raw<float>()},
                             .epsilon = ctx.node().get_float("epsilon", kEpsilon),
                             .subtract_mean = true,
                             .streams = false};
  const auto add = standardize_loops<float>(ctx.isa()).add;
  normalize_sums<float>(ctx, layers, batch * length, [&](int64_t i) {
    Scratch<float> memory(ctx.key_type() == DType::Float ? 0 : 2 * width);
    float* target = sum.raw<float>() + i * width;
    add(words.row(ids[i], target),
        positions.row(position_ids ? position_ids[i % period] : i % period, memory.data()),
        segment_ids ? segments.row(segment_ids[i], memory.data() + width) : nullptr, target, width);
  });
  ctx.set_output(0, ctx.cast(y, ctx.key_type()));
  if (ctx.has_output(2)) ctx.set_output(2, ctx.cast(sum, ctx.key_type()));
  if (!ctx.has_output(1)) return;
  int32_t* counts = ctx.output(1, DType::Int32, {batch}).data<int32_t>();
  for (int64_t b = 0; b < batch; ++b) {
    counts[b] = mask ? std::count(mask + b * length, mask + (b + 1) * length, 1) : 0;
  }
}

KernelDef skip_definition(const char* op_type) {
  return KernelDef(op_type, 1).domain("com.microsoft").types(kFloats).parallel(32768);
}

OL_REGISTER(skip_definition("SkipLayerNormalization").run(run_skip<true>));
OL_REGISTER(skip_definition("SkipSimplifiedLayerNormalization").run(run_skip<false>));
OL_REGISTER(KernelDef("EmbedLayerNormalization", 1)
                .domain("com.microsoft")
                .keyed_by_input(2)
                .types(kHalves | DType::Float)
                .parallel(32768)
                .run(run_embed));

}  // namespace
}  // namespace onnx_light
