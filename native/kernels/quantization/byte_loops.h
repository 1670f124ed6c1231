// The loops of exact products of 8-bit values. A is unsigned and B signed: whatever is not has its
// top bit flipped first, which moves its zero point by 128.
#pragma once

#include "core/dtype.h"
#include "core/isa.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

class Activation;

// Four values that are neighbours along k are a quad. B is cut into panels of columns, each a row
// of words for each quad.
enum class ByteMethod {
  Dot,       // One instruction for a quad.
  Narrow,    // Through pairs that are summed in 16 bits; see Spills.
  Pairs,     // A is given as INT16, and B is widened a block at a time.
  Widening,  // Both are widened in registers, which suits one or two rows.
  // In these two, column j reads only byte j after each offset.
  DepthwisePairs,  // B holds pairs of INT16, for two offsets.
  DepthwiseDot,    // B holds a word for each weight, which is the byte that meets its channel.
};

inline bool is_depthwise(ByteMethod method) { return method >= ByteMethod::DepthwisePairs; }

// Where two neighbouring weights could pass 16 bits, the second is moved to a row of its own.
// Trained weights are mostly far from their extremes, so that few are.
struct Spills {
  const int64_t* starts = nullptr;  // For each panel, and one more.
  const int64_t* quads = nullptr;
  const uint32_t* words = nullptr;
};

// The three lists are padded to whole panels.
struct PackedBytes {
  const uint32_t* words;
  int64_t n, quads;
  const int32_t* sums;   // Of each column, less its zero point.
  const int32_t* zeros;  // Null if all are zero.
  Spills spills;
};

// Activation::apply, whose header is too heavy for the vector code.
void activate(const Activation& activation, float* values, int64_t count);

// code = clamp(round(value), lowest, highest) + zero_point
struct Rounding8 {
  float lowest, highest;
  int32_t zero_point;
};

// value = own * own_factor + other * other_factor + offset, where `own` is a code less its zero
// point, and `other` is a byte with `flip` applied.
struct CodeSum {
  float own_factor, other_factor, offset;
  uint8_t flip;
  Rounding8 rounding;
};

// What becomes of the sums. Whatever is null is left out.
struct ByteResult {
  DType type;  // INT32: the sums. FLOAT: times the scale. INT8 or UINT8: that, rounded.
  void* data = nullptr;
  int64_t stride = 0;
  // Added to the sums: by column, and laid out as the result of a single product.
  const int32_t *bias = nullptr, *sum_addend = nullptr;
  // The scale is row scale * column scale / divisor.
  float row_scale = 1, divisor = 1;
  const float *row_scales = nullptr, *column_scales = nullptr;
  const float* real_bias = nullptr;        // It is divided too.
  const Activation* activation = nullptr;  // Only for FLOAT.
  // Laid out as the result. Floats are added; to codes, codes are, by `sum`.
  const void* addend = nullptr;
  Rounding8 rounding = {};
  CodeSum sum = {};
};

// Quad q of row i of A starts at element rows[i] + offsets[q], so a convolution needs no copy of
// its patches.
struct ByteProduct {
  ByteMethod method;
  const void* a;
  const int64_t *rows, *offsets;
  int32_t zero_point;
  const int32_t* row_zeros;  // If not null, they replace `zero_point`.
  const int32_t* row_sums;   // Needed if B has zero points.
  PackedBytes b;
  ByteResult result;
  int64_t quads_at_once;
};

OL_SIMD_DECLARE(int64_t word_lanes());
OL_SIMD_DECLARE(int64_t byte_panel_width());
OL_SIMD_DECLARE(bool has_byte_pairs());
// `part` starts at a panel.
OL_SIMD_DECLARE(void multiply_bytes(const ByteProduct& product, const Block& part));

// One block of its sums, as below, from those of `start`.
OL_SIMD_DECLARE(void convolve_depthwise(const ByteProduct& product, const Block& block,
                                        const int32_t* start, int32_t* sums));
// A block of sums, of at most one panel, whose rows are byte_panel_width() apart. It is spoilt.
OL_SIMD_DECLARE(void finish_sums(const ByteResult& result, const Block& block, int32_t* sums));

// One row times `columns` columns of a B that is not packed, whose rows are `n` apart. `a` is
// padded with zeros to a multiple of eight.
OL_SIMD_DECLARE(void multiply_unpacked(const int16_t* a, const uint8_t* b, int64_t k, int64_t n,
                                       int64_t columns, uint8_t flip, int32_t* sums));

// Packs the panels [first, last) of a k by n matrix, whose rows are `n` apart.
OL_SIMD_DECLARE(void pack_byte_rows(const uint8_t* b, int64_t k, int64_t n, uint8_t flip,
                                    int64_t first, int64_t last, uint32_t* words));
// Sums the columns of a panel, and counts the rows that would spill.
OL_SIMD_DECLARE(int64_t survey_panel(const uint32_t* panel, int64_t quads, int32_t* sums));
OL_SIMD_DECLARE(void spill_panel(uint32_t* panel, int64_t quads, int64_t* spilt_quads,
                                 uint32_t* spilt_words));
// Flips, and with `widens` makes INT16.
OL_SIMD_DECLARE(void stage_bytes(const uint8_t* source, int64_t count, uint8_t flip, bool widens,
                                 void* target));
OL_SIMD_DECLARE(int32_t sum_bytes(const uint8_t* source, int64_t count, uint8_t flip));

}  // namespace onnx_light
