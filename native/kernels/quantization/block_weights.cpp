#include "kernels/quantization/block_weights.h"

#include <algorithm>
#include <cstring>

namespace onnx_light {
namespace {

// Beyond it, the sum of one block could pass 32 bits.
constexpr int64_t kLargestBlock = 1 << 15;

Tensor shifts_of(const NodeScope& scope, const BlockFormat& f, const Tensor& zero_points) {
  const bool is_packed = zero_points.dtype() == DType::UInt8;
  OL_CHECK(is_packed || kFloats.contains(zero_points.dtype()),
           "zero_points must be UINT8 or floats, not ", zero_points.dtype());
  const int64_t per_column = is_packed ? ceil_div(f.blocks * f.bits, 8) : f.blocks;
  OL_CHECK(zero_points.size() == checked_mul(f.n, per_column), "zero_points must have the shape ",
           Shape{f.n, per_column}, ", not ", zero_points.shape());
  const Tensor zeros = is_packed ? zero_points : scope.cast(zero_points, DType::Float);
  Tensor shifts(DType::Float, {f.n, f.blocks});
  const float middle = 1 << (f.bits - 1);
  for (int64_t j = 0; j < f.n; ++j) {
    for (int64_t block = 0; block < f.blocks; ++block) {
      shifts.raw<float>()[j * f.blocks + block] =
          middle - (is_packed ? packed_value(zeros.raw<uint8_t>() + j * per_column, block, f.bits)
                              : zeros.raw<float>()[j * per_column + block]);
    }
  }
  return shifts;
}

// Decoding waits for memory, and scales are a fifth of it. Those of a model that was trained in
// 16 bits often fit in 16 bits exactly.
Tensor narrowest(const NodeScope& scope, const Tensor& values) {
  for (DType type : {DType::BFloat16, DType::Float16}) {
    const Tensor narrow = scope.cast(values, type);
    if (std::memcmp(scope.cast(narrow, DType::Float).raw(), values.raw(), values.bytes()) == 0) {
      return narrow;
    }
  }
  return values;
}

Tensor by_panel(const NodeScope& scope, const Tensor& values, const BlockFormat& f, int64_t width) {
  Tensor packed(DType::Float, {ceil_div(f.n, width), f.blocks, width});
  for (int64_t j = 0; j < f.n; j += width) {
    OL_SIMD(scope.isa(), pack_block_panel)(values.raw<uint8_t>() + 4 * j * f.blocks,
                                           std::min(width, f.n - j), f.blocks,
                                           packed.raw<uint32_t>() + j * f.blocks);
  }
  return narrowest(scope, packed);
}

}  // namespace

BlockFormat::BlockFormat(const Node& node)
    : n(node.get_int("N")), k(node.get_int("K")), block_size(node.get_int("block_size")) {
  const int64_t width = node.get_int("bits", 4);
  OL_CHECK(n >= 0 && k >= 0, "N and K cannot be ", n, " and ", k);
  OL_CHECK(width >= 2 && width <= 8, "bits must be from 2 to 8, not ", width);
  if (8 % width) unsupported("weights of ", width, " bits; 2, 4 and 8 are supported");
  OL_CHECK(block_size >= 16 && (block_size & (block_size - 1)) == 0,
           "block_size must be a power of two, and at least 16, not ", block_size);
  if (block_size > kLargestBlock) unsupported("a block_size above ", kLargestBlock);
  if (node.get_int("weight_prepacked", 0)) unsupported("weights that were packed for a GPU");
  bits = width;
  blocks = ceil_div(k, block_size);
}

StoredBlocks::StoredBlocks(const NodeScope& scope, const BlockFormat& f, const Tensor& given_codes,
                           const Tensor& given_scales, const Tensor* zero_points)
    : format(f), codes(given_codes) {
  const Shape shape{f.n, f.blocks, f.block_size * f.bits / 8};
  OL_CHECK(codes.dtype() == DType::UInt8, "B must be UINT8, not ", codes.dtype());
  OL_CHECK(codes.size() == shape.product() && codes.rank() > 0 && codes.dim(0) == f.n,
           "B must have the shape ", shape, ", not ", codes.shape());
  OL_CHECK(kFloats.contains(given_scales.dtype()) && given_scales.size() == f.n * f.blocks,
           "scales must be floats of the shape ", shape.slice(0, 2), ", not ", given_scales.dtype(),
           " of ", given_scales.shape());
  scales = scope.cast(given_scales, DType::Float);
  if (zero_points) shifts = shifts_of(scope, f, *zero_points);
}

Tensor StoredBlocks::dequantize(const NodeScope& scope, const Tensor& groups) const {
  const BlockFormat& f = format;
  OL_CHECK(groups.size() == f.k || groups.size() == f.blocks * f.block_size, "g_idx must have ",
           f.k, " values, not ", groups.size());
  const int32_t* group = groups.data<int32_t>();
  for (int64_t i = 0; i < f.k; ++i) {
    OL_CHECK(group[i] >= 0 && group[i] < f.blocks, "g_idx names block ", group[i], " of ",
             f.blocks);
  }
  Tensor weights(DType::Float, {f.n, f.k});
  scope.parallel_for(f.n, f.k, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; ++j) {
      const uint8_t* column = codes.raw<uint8_t>() + j * (codes.size() / f.n);
      for (int64_t i = 0; i < f.k; ++i) {
        const int64_t at = j * f.blocks + group[i];
        const float centred = packed_value(column, i, f.bits) - (1 << (f.bits - 1));
        weights.raw<float>()[j * f.k + i] =
            (centred + (shifts.defined() ? shifts.raw<float>()[at] : 0)) * scales.raw<float>()[at];
      }
    }
  });
  return weights;
}

BlockWeights::BlockWeights(const NodeScope& scope, const StoredBlocks& stored) {
  const BlockFormat& f = stored.format;
  const int64_t width = OL_SIMD(scope.isa(), block_panel_width)();
  const int64_t words = f.blocks * f.block_size * f.bits / 32, panels = ceil_div(f.n, width);
  words_ = Tensor(DType::UInt32, {panels, words, width});
  scope.parallel_for(panels, words * width, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin * width; j < end * width; j += width) {
      OL_SIMD(scope.isa(), pack_block_panel)(stored.codes.raw<uint8_t>() + 4 * j * words,
                                             std::min(width, f.n - j), words,
                                             words_.raw<uint32_t>() + j * words);
    }
  });
  scales_ = by_panel(scope, stored.scales, f, width);
  const float* shift = stored.shifts.raw<float>();
  if (std::any_of(shift, shift + stored.shifts.size(), [](float value) { return value != 0; })) {
    shifts_ = by_panel(scope, stored.shifts, f, width);
  }
  matrix_ = {words_.raw<uint32_t>(),
             {scales_.raw(), scales_.dtype()},
             {shifts_.raw(), shifts_.dtype()},
             f.n,
             f.k,
             f.blocks,
             f.block_size,
             f.bits};
}

}  // namespace onnx_light
