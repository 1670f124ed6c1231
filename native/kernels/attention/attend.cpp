// Chooses the method of an attention problem, and shares it between threads.
#include "kernels/attention/attend_methods.h"
#include "kernels/attention/lane_loops.h"
#include "kernels/linalg/gemm_tiles.h"

namespace onnx_light {
namespace {

constexpr const char* kTileQueries = "algorithm.tile_queries";

// One query for each head, as in decoding: the heads that share keys become the rows of one.
void merge_groups(AttentionProblem& p) {
  const int64_t group = p.q.heads / p.k.heads;
  for (Heads* heads : {&p.q, &p.y, &p.mask, &p.scores}) {
    heads->heads = p.k.heads, heads->rows = group;
    heads->row_stride = heads->head_stride, heads->head_stride *= group;
  }
}

}  // namespace

void attend(const NodeScope& scope, const AttentionProblem& problem) {
  AttentionProblem p = problem;
  if (p.y.tensor.size() == 0 && p.scores.tensor.size() == 0) return;
  const bool merges = p.q.rows == 1;
  if (merges) merge_groups(p);
  const bool by_lanes = !merges && p.q.rows > kFewRows && p.q.tensor.dtype() == DType::Float &&
                        !p.scores.tensor.defined();
  int64_t rows = p.q.rows == 1 ? 1 : std::min(p.q.rows, scope.tuning(kTileQueries));
  if (by_lanes) {
    const LaneLoops& loops = OL_SIMD(scope.isa(), lane_loops)();
    rows = tile_size(p.q.rows, std::min(rows, loops.most_queries), loops.lanes, false);
  }
  const QueryTiles tiles{rows, ceil_div(p.q.rows, rows)};
  const int64_t count = p.q.batch * p.q.heads * tiles.per_head;
  scope.count_tiles(count);
  // A task is a run of tiles, so that it packs the keys of a head once. Reading a key costs about
  // as much as eight more queries, and a vector does sixteen multiply-adds in an element's time.
  const int64_t elements_each = checked_mul((rows + 8) * (p.k.width + p.v.width), p.k.rows) / 16;
  scope.parallel_for(count, elements_each, [&](int64_t begin, int64_t end) {
    by_lanes ? attend_by_lanes(scope.isa(), p, tiles, begin, end)
             : attend_by_rows(scope.isa(), p, merges, tiles, begin, end);
  });
}

KernelDef with_attention_tuning(KernelDef definition) {
  return definition.parallel(16384).tunable({kTileQueries, 64, 1, 1 << 16});
}

}  // namespace onnx_light
