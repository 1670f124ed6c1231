// ONNX's RotaryEmbedding, com.microsoft's, and MRotaryEmbedding, with three positions to a token.
#include "core/convert.h"
#include "core/strided.h"
#include "kernels/attention/rotary.h"

namespace onnx_light {
namespace {

Heads split_input(Context& ctx, int64_t heads) {
  const Tensor x = ctx.cast(ctx.input(0), DType::Float);
  return x.rank() == 3 ? Heads::of_rank_3(x, heads) : Heads::of_rank_4(x);
}

Rotation rotation_of(Context& ctx, const Heads& x, int first_cache) {
  const int64_t given = ctx.node().get_int("rotary_embedding_dim", 0);
  const int64_t rotated = given ? given : x.width;
  OL_CHECK(rotated >= 0 && rotated <= x.width && rotated % 2 == 0, "cannot rotate ", rotated,
           " of a head's ", x.width, " values: it must be an even number of them");
  return {ctx.input(first_cache),
          ctx.input(first_cache + 1),
          {},
          rotated / 2,
          ctx.node().get_int("interleaved", 0) != 0};
}

void finish(Context& ctx, const Heads& x, const Rotation& rotation) {
  Heads y = x;
  y.tensor = Tensor(DType::Float, x.tensor.shape());
  rotate(ctx, x, rotation, y);
  ctx.set_output(0, ctx.cast(y.tensor, ctx.key_type()));
}

Tensor counting(const Shape& shape, int64_t first) {
  Tensor rows(DType::Int64, shape);
  for (int64_t i = 0; i < rows.size(); ++i) rows.raw<int64_t>()[i] = first + i;
  return rows;
}

void run_onnx(Context& ctx) {
  const Heads x = split_input(ctx, ctx.input(0).rank() == 3 ? ctx.node().get_int("num_heads") : 0);
  Rotation r = rotation_of(ctx, x, 1);
  const Shape& cache = r.cosines.shape();
  const Tensor* positions = ctx.optional_input(3);
  OL_CHECK(cache.size() == (positions ? 2 : 3) && cache.back() == r.pairs, "the caches must have ",
           r.pairs, " columns, and rank 2 with position_ids and 3 without, not the shape ", cache);
  Tensor rows = positions ? positions->clone() : counting(cache.slice(0, 2), 0);
  int64_t* row = rows.data<int64_t>();
  for (int64_t i = 0; i < rows.size(); ++i) {
    if (row[i] < 0 && row[i] >= -cache[0]) row[i] += cache[0];
  }
  r.rows = broadcast_to(ctx, rows, {x.batch, x.rows});
  finish(ctx, x, r);
}

// Without num_heads, a head is as wide as the caches can rotate.
Heads split_microsoft_input(Context& ctx) {
  const Tensor &input = ctx.input(0), &cache = ctx.input(2);
  OL_CHECK(cache.rank() == 2 && cache.dim(1) > 0, "the caches must be [positions, pairs], not ",
           cache.shape());
  const int64_t heads = ctx.node().get_int("num_heads", 0);
  const bool is_partial = ctx.node().get_int("rotary_embedding_dim", 0) > 0;
  OL_CHECK(heads > 0 || !is_partial || input.rank() != 3, "rotary_embedding_dim needs num_heads");
  return split_input(ctx, is_partial ? heads : input.dim(-1) / (2 * cache.dim(1)));
}

void run_microsoft(Context& ctx) {
  const Heads x = split_microsoft_input(ctx);
  Rotation r = rotation_of(ctx, x, 2);
  const Tensor& positions = ctx.input(1);
  const Shape tokens{x.batch, x.rows};
  const bool is_offset = positions.size() == 1 && positions.rank() < 2;
  OL_CHECK(is_offset || positions.shape() == tokens,
           "position_ids must be one offset or have the shape ", tokens, ", not ",
           positions.shape());
  r.rows =
      is_offset ? broadcast_to(ctx, counting({x.rows}, positions.to_int()), tokens) : positions;
  finish(ctx, x, r);
}

// Which of time, height and width gives the position of this pair.
int stream_of(int64_t pair, const Shape& sections, bool takes_turns) {
  if (takes_turns) return pair / 3 < sections[pair % 3] ? pair % 3 : 0;
  return (pair >= sections[0]) + (pair >= sections[0] + sections[1]);
}

void run_multimodal(Context& ctx) {
  const Heads x = split_microsoft_input(ctx);
  Rotation r = rotation_of(ctx, x, 2);
  const Tensor& positions = ctx.input(1);
  const Shape &sections = ctx.node().get_ints("mrope_section"), streams{3, x.batch, x.rows};
  OL_CHECK(positions.shape() == streams, "position_ids must have the shape ", streams, ", not ",
           positions.shape());
  OL_CHECK(sections.size() == 3 && sections.product() >= 0 &&
               checked_add(sections[0], checked_add(sections[1], sections[2])) == r.pairs,
           "mrope_section ", sections, " must be three counts that add up to ", r.pairs);
  const int64_t layout = ctx.node().get_int("mrope_layout", 0), tokens = x.batch * x.rows;
  OL_CHECK(layout == 0 || layout == 1, "mrope_layout must be 0 or 1, not ", layout);
  const float scale = ctx.node().get_float("scale", 1);
  const auto mixed = [&](const Tensor& cache) {
    OL_CHECK(cache.rank() == 2 && cache.dim(1) >= r.pairs && kFloats.contains(cache.dtype()),
             "the caches must be float matrices of ", r.pairs, " columns, not ", cache.shape());
    Tensor angles(DType::Float, {tokens, r.pairs});
    Scratch<float> rows(3 * r.pairs);
    for (int64_t token = 0; token < tokens; ++token) {
      for (int stream = 0; stream < 3; ++stream) {
        const int64_t row = positions.data<int64_t>()[stream * tokens + token];
        OL_CHECK(row >= 0 && row < cache.dim(0), "position ", row, " is outside the ", cache.dim(0),
                 " rows of the caches");
        convert(cache.dtype(), cache.raw() + row * cache.dim(1) * cache.item_size(), DType::Float,
                rows.data() + stream * r.pairs, r.pairs, ctx.isa());
      }
      for (int64_t pair = 0; pair < r.pairs; ++pair) {
        angles.raw<float>()[token * r.pairs + pair] =
            scale * rows[stream_of(pair, sections, layout) * r.pairs + pair];
      }
    }
    return angles;
  };
  r.cosines = mixed(r.cosines), r.sines = mixed(r.sines), r.rows = counting({x.batch, x.rows}, 0);
  finish(ctx, x, r);
}

KernelDef definition(const char* op_type, int opset) {
  return KernelDef(op_type, opset).types(kHalves | DType::Float).parallel();
}

OL_REGISTER(definition("RotaryEmbedding", 23).run(run_onnx));
OL_REGISTER(definition("RotaryEmbedding", 1).domain("com.microsoft").run(run_microsoft));
OL_REGISTER(definition("MRotaryEmbedding", 1).domain("com.microsoft").run(run_multimodal));

}  // namespace
}  // namespace onnx_light
