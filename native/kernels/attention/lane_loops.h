// Attention with a vector lane for each query. Scores and results are held transposed, so both
// products broadcast K and V as they lie, and Softmax never reduces across lanes.
#pragma once

#include "core/isa.h"

namespace onnx_light {

// Keys, and the columns of V, come in groups of this many, padded with zeros.
inline constexpr int64_t kLaneRows = 4;

// The state of a tile of queries. Each matrix has rows of `width` floats, a query to a column.
struct LaneTile {
  int64_t width, key_size, value_size;
  const float* queries;  // key_size rows, already scaled.
  float* scores;         // A row for each key of the block.
  float* results;        // value_size rows, rounded up to a group.
  float *peaks, *sums;   // A row each.
  float softcap, replacing;
  const int32_t *first_seen, *end_seen;  // A row each: the keys that a query sees.
};

struct KeyBlock {
  int64_t first, count;  // Whole groups.
  const float* keys;     // Rows of key_size.
  const float* values;   // For each group of columns, that group of each key.
  int64_t values_stride;
  const float* key_mask;  // Optional: a value for each key.
  const float* mask;      // Optional: laid out as the scores.
  bool hides_some;        // Whether first_seen and end_seen matter.
  bool is_first;          // The results hold nothing yet.
};

struct LaneLoops {
  int64_t lanes, most_queries;
  // Adds the block's values, weighted relative to the peaks, which it raises.
  void (*absorb)(const LaneTile& tile, const KeyBlock& block);
  // Multiplies each column by its factor.
  void (*scale_columns)(float* matrix, int64_t rows, int64_t width, const float* factors);
};

OL_SIMD_DECLARE(const LaneLoops& lane_loops());

}  // namespace onnx_light
