// com.microsoft.QEmbedLayerNormalization: BERT's embeddings, from 8-bit tables.
#include <algorithm>

#include "kernels/elementwise/map.h"
#include "kernels/normalization/standardize_loops.h"
#include "kernels/quantization/codes.h"
#include "kernels/quantization/linear_loops.h"

namespace onnx_light {

namespace {

enum Input { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };
// From a table's input to those of its scale and its zero point.
constexpr int kToScale = 6, kToZero = 11;

struct Table {
  Table(const Context& ctx, int input, int64_t rank, int64_t hidden)
      : codes(ctx.input(input)),
        scale(scalar_input(ctx, input + kToScale, DType::Float, 1)),
        zero(scalar_input(ctx, input + kToZero, codes.dtype())) {
    OL_CHECK(
        kQuantizedBytes.contains(codes.dtype()) && codes.rank() == rank && codes.dim(-1) == hidden,
        "input ", input, " must be bytes of rank ", rank, " in rows of ", hidden, ", not ",
        codes.dtype(), " of shape ", codes.shape());
  }

  void read(Isa isa, int64_t row, float* target) const {
    const int64_t hidden = codes.dim(-1), rows = codes.rank() == 2 ? codes.dim(0) : 1;
    OL_CHECK(row >= 0 && row < rows, "there is no row ", row, " in a table of ", rows);
    OL_SIMD(isa, dequantize)(codes.dtype(), codes.raw() + row * hidden, {&scale, &zero, hidden},
                             target, hidden);
  }

  const Tensor& codes;
  float scale, zero;
};

const int32_t* like_ids(const Context& ctx, Input input) {
  const Tensor* given = ctx.optional_input(input);
  OL_CHECK(!given || given->shape() == ctx.input(kIds).shape(), "input ", static_cast<int>(input),
           " must have the shape of input_ids, not ", given->shape());
  return given ? given->data<int32_t>() : nullptr;
}

void run_quantized_embedding(Context& ctx) {
  const Tensor& ids = ctx.input(kIds);
  OL_CHECK(ids.rank() == 2, "input_ids must have rank 2, not the shape ", ids.shape());
  const int64_t batch = ids.dim(0), length = ids.dim(1), hidden = ctx.input(kWords).dim(-1);
  const int32_t *segment_ids = like_ids(ctx, kSegmentIds), *mask = like_ids(ctx, kMask);
  const Table words(ctx, kWords, 2, hidden), positions(ctx, kPositions, 2, hidden),
      segments(ctx, segment_ids ? kSegments : kWords, 2, hidden);
  const Isa isa = ctx.isa();
  Scratch<float> gamma(hidden), beta(hidden);
  Table(ctx, kGamma, 1, hidden).read(isa, 0, gamma.data());
  Table(ctx, kBeta, 1, hidden).read(isa, 0, beta.data());
  float* y = ctx.output(0, DType::Float, {batch, length, hidden}).data<float>();
  const Layers<float> layers{.x = y,
                             .y = y,
                             .length = hidden,
                             .scale = {gamma.data()},
                             .bias = {beta.data()},
                             .epsilon = ctx.node().get_float("epsilon", 1e-12f),
                             .subtract_mean = true,
                             .streams = false};
  ctx.parallel_for(hidden ? ids.size() : 0, 4 * hidden, [&](int64_t begin, int64_t end) {
    Scratch<float> part(hidden);
    for (int64_t i = begin; i < end; ++i) {
      float* row = y + i * hidden;
      words.read(isa, ids.data<int32_t>()[i], row);
      const auto add = [&](const Table& table, int64_t index) {
        table.read(isa, index, part.data());
        const void* both[] = {row, part.data()};
        OL_SIMD(isa, add_loops)(DType::Float)(both, row, hidden, false);
      };
      add(positions, i % length);
      if (segment_ids) add(segments, segment_ids[i]);
      standardize_loops<float>(isa).layers(layers, i, i + 1);
    }
  });
  if (!ctx.has_output(1)) return;
  int32_t* counts = ctx.output(1, DType::Int32, {batch}).data<int32_t>();
  for (int64_t b = 0; b < batch; ++b) {
    counts[b] = mask ? std::count(mask + b * length, mask + (b + 1) * length, 1) : 0;
  }
}

OL_REGISTER(KernelDef("QEmbedLayerNormalization", 1)
                .domain("com.microsoft")
                .keyed_by_input(kWords)
                .types(kQuantizedBytes)
                .parallel()
                .run(run_quantized_embedding));

}  // namespace
}  // namespace onnx_light
