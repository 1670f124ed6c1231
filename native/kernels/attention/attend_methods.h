// The two ways in which attend() works through its queries.
#pragma once

#include "kernels/attention/attend.h"

namespace onnx_light {

struct KeyRange {
  int64_t first, end;
  int64_t size() const { return end - first; }
};

// Which keys the queries of one batch item see.
class Visibility {
 public:
  Visibility(const AttentionProblem& p, int64_t batch)
      : span_(p.spans ? p.spans[batch] : KeySpan{p.k.rows, p.first_position}),
        left_(p.left),
        right_(p.right) {
    if (p.mask.tensor.defined()) {
      span_.count = std::min(span_.count, p.mask.width - span_.first_mask_column);
    }
  }

  int64_t key_count() const { return span_.count; }
  int64_t first_mask_column() const { return span_.first_mask_column; }

  // Both ends grow with the query.
  KeyRange of(int64_t query) const {
    const int64_t at = std::min(span_.first_position + query, span_.last_position);
    return {left_ < 0 || left_ >= at ? 0 : within(at - left_),
            right_ < 0 || right_ >= span_.count - at ? span_.count : within(at + right_ + 1)};
  }

 private:
  int64_t within(int64_t key) const { return std::max<int64_t>(0, std::min(key, span_.count)); }

  KeySpan span_;
  int64_t left_, right_;
};

// Each head's queries are cut into tiles, which are numbered by batch item, head and tile. A method
// computes the tiles [begin, end) on the calling thread.
struct QueryTiles {
  int64_t rows, per_head;
};

// A row of scores for each query: for few queries, for DOUBLE, and where the scores are an output.
// With `heads_as_rows`, the rows are the query heads that share keys, all at one position.
void attend_by_rows(Isa isa, const AttentionProblem& p, bool heads_as_rows, QueryTiles tiles,
                    int64_t begin, int64_t end);

// A vector lane for each query, against a block of keys at a time. FLOAT only.
void attend_by_lanes(Isa isa, const AttentionProblem& p, QueryTiles tiles, int64_t begin,
                     int64_t end);

}  // namespace onnx_light
