#include "kernels/reduction/lanes.h"

namespace onnx_light {
// Rotates `pairs` pairs: neighbours if interleaved, and otherwise one from each half.
OL_SIMD_DECLARE(void rotate_pairs(const float* x, const float* cosines, const float* sines,
                                  int64_t pairs, bool interleaved, float* y));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {

void rotate_pairs(const float* __restrict x, const float* __restrict cosines,
                  const float* __restrict sines, int64_t pairs, bool interleaved,
                  float* __restrict y) {
  if (interleaved) {
    for (int64_t i = 0; i < pairs; ++i) {
      y[2 * i] = cosines[i] * x[2 * i] - sines[i] * x[2 * i + 1];
      y[2 * i + 1] = sines[i] * x[2 * i] + cosines[i] * x[2 * i + 1];
    }
    return;
  }
  for_each_vector<float>(pairs, [=](int64_t i, auto... some) {
    const Floats real = load_some(x + i, some...), imaginary = load_some(x + pairs + i, some...);
    const Floats cosine = load_some(cosines + i, some...), sine = load_some(sines + i, some...);
    store_some(y + i, cosine * real - sine * imaginary, some...);
    store_some(y + pairs + i, sine * real + cosine * imaginary, some...);
  });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/strided.h"
#include "kernels/attention/attend.h"

namespace onnx_light {
namespace {

// For each token of each batch item, the row of the caches that holds its angles.
Tensor cache_rows(Context& ctx, const Heads& x, const Shape& cache) {
  const Tensor* positions = ctx.optional_input(3);
  OL_CHECK(cache.size() == (positions ? 2 : 3),
           "the caches must have rank 2 with position_ids and 3 without, not the shape ", cache);
  Tensor rows = positions ? positions->clone() : Tensor(DType::Int64, cache.slice(0, 2));
  int64_t* row = rows.data<int64_t>();
  for (int64_t i = 0; i < rows.size(); ++i) {
    if (!positions) {
      row[i] = i;
      continue;
    }
    OL_CHECK(row[i] >= -cache[0] && row[i] < cache[0], "position ", row[i], " is outside the ",
             cache[0], " rows of the caches");
    if (row[i] < 0) row[i] += cache[0];
  }
  return broadcast_to(ctx, rows, {x.batch, x.rows});
}

void run_rotary_embedding(Context& ctx) {
  const Node& node = ctx.node();
  const Tensor &input = ctx.input(0), &cosines = ctx.input(1), &sines = ctx.input(2);
  const Heads x = input.rank() == 3 ? Heads::of_rank_3(input, node.get_int("num_heads"))
                                    : Heads::of_rank_4(input);
  const int64_t given = node.get_int("rotary_embedding_dim", 0), rotated = given ? given : x.width;
  OL_CHECK(rotated >= 0 && rotated <= x.width && rotated % 2 == 0, "cannot rotate ", rotated,
           " of a head's ", x.width, " values: it must be an even number of them");
  const int64_t pairs = rotated / 2;
  OL_CHECK(cosines.shape() == sines.shape() && cosines.dim(-1) == pairs, "the caches ",
           cosines.shape(), " and ", sines.shape(), " must both have ", pairs, " columns");
  const Tensor rows = cache_rows(ctx, x, cosines.shape());
  const bool interleaved = node.get_int("interleaved", 0), heads_first = input.rank() == 4;
  const float *in = input.data<float>(), *cosine = cosines.data<float>(),
              *sine = sines.data<float>();
  float* out = ctx.output(0, DType::Float, input.shape()).data<float>();
  if (input.size() == 0) return;

  const auto rotate = OL_SIMD(ctx.isa(), rotate_pairs);
  const int64_t inner = heads_first ? x.rows : x.heads;
  ctx.parallel_for(input.size() / x.width, x.width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end;) {
      const int64_t outer = i / inner, stop = std::min(end, (outer + 1) * inner);
      const int64_t* row =
          rows.raw<int64_t>() + (heads_first ? outer / x.heads * x.rows + i % inner : outer);
      for (; i < stop; ++i, row += heads_first) {
        const int64_t at = i * x.width;
        rotate(in + at, cosine + *row * pairs, sine + *row * pairs, pairs, interleaved, out + at);
        std::copy(in + at + rotated, in + at + x.width, out + at + rotated);
      }
    }
  });
}

OL_REGISTER(KernelDef("RotaryEmbedding", 23)
                .types(DType::Float)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(run_rotary_embedding));

}  // namespace
}  // namespace onnx_light
#endif
