#include "kernels/shape/strided_copy.h"

#include "core/error.h"
#include "core/strided.h"
#include "kernels/shape/blocks.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// Fewer items than this do not repay a call of an inner loop.
constexpr int64_t kFewItems = 32;
constexpr int64_t kTableItems = 512;
// Items of this size use their cache lines well in any order.
constexpr int64_t kLargeItemBytes = 2 * kCacheLineBytes;
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kTileRowBytes = 256;

// Merged axes over items, each of `width` elements that are adjacent in source and target.
struct Walk {
  const char* source;
  Shape shape, strides;
  int64_t width;
};

// The source position of the `index`-th entry of the first `axes` axes.
int64_t locate(const Shape& shape, const Shape& strides, int64_t axes, int64_t index) {
  int64_t position = 0;
  for (; axes > 1; --axes) {
    position += index % shape[axes - 1] * strides[axes - 1];
    index /= shape[axes - 1];
  }
  return axes > 0 ? position + index * strides[0] : 0;
}

void copy_by_runs(const NodeScope& scope, const Walk& walk, Tensor& target) {
  const StridedLoop loop(walk.shape, {walk.strides});
  const int64_t size = target.item_size();
  scope.parallel_for(walk.shape.product(), walk.width, [&](int64_t begin, int64_t end) {
    const Mover mover(scope, target);
    loop.for_each_run(begin, end, [&](int64_t item, const int64_t* offsets, int64_t count) {
      mover.copy_rows(walk.source + offsets[0] * size, loop.step(0),
                      target.raw() + item * walk.width * size, walk.width, count, walk.width);
    });
  });
}

// For short runs: one table of positions covers the last axes, and some steps of the one before.
void copy_by_table(const NodeScope& scope, const Walk& walk, Tensor& target) {
  int64_t axis = walk.shape.size() - 1, inner = 1;
  for (; axis > 0 && inner * walk.shape[axis] <= kTableItems; --axis) inner *= walk.shape[axis];
  const int64_t extent = walk.shape[axis], steps = std::min(extent, kTableItems / inner);

  int64_t table[kTableItems];
  table[0] = 0;
  for (int64_t k = walk.shape.size() - 1, filled = 1; k >= axis; --k) {
    const int64_t count = filled * (k == axis ? steps : walk.shape[k]);
    for (int64_t i = filled; i < count; ++i) table[i] = table[i - filled] + walk.strides[k];
    filled = count;
  }

  const int64_t pieces = ceil_div(extent, steps), size = target.item_size();
  const int64_t count = walk.shape.product(0, axis) * pieces;
  scope.parallel_for(count, target.size() / count, [&](int64_t begin, int64_t end) {
    const Mover mover(scope, target);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t outer = i / pieces, step = i % pieces * steps;
      const int64_t from =
          locate(walk.shape, walk.strides, axis, outer) + step * walk.strides[axis];
      mover.gather_rows(walk.source + from * size, table,
                        element_at(target, (outer * extent + step) * inner * walk.width),
                        std::min(steps, extent - step) * inner, walk.width);
    }
  });
}

// Transposes matrices whose rows run along `axis` in the source, and along the last in the target.
class TiledCopy {
 public:
  TiledCopy(const Walk& walk, int64_t axis, Tensor& target)
      : source_(walk.source),
        target_(target),
        size_(target.item_size()),
        width_(walk.width),
        rows_(walk.shape.back()),
        columns_(walk.shape[axis]),
        source_stride_(walk.strides.back()) {
    const Shape item_strides = contiguous_strides(walk.shape);
    target_stride_ = item_strides[axis] * width_;
    for (int64_t k = 0; k + 1 < walk.shape.size(); ++k) {
      if (k == axis) continue;
      batch_.push_back(walk.shape[k]);
      batch_source_.push_back(walk.strides[k]);
      batch_target_.push_back(item_strides[k] * width_);
    }
    // A matrix that is narrow in one direction gets tiles that are long in the other.
    const int64_t items = kTileBytes / (width_ * size_);
    const int64_t side = std::max<int64_t>(kTileRowBytes / (width_ * size_), 16);
    tile_rows_ = rows_ < 2 * side ? rows_ : std::max(side, items / columns_ / side * side);
    tile_columns_ = std::min(columns_, items / tile_rows_);
    if (tile_columns_ < columns_ && tile_columns_ > 16) tile_columns_ -= tile_columns_ % 16;
  }

  void run(const NodeScope& scope) const {
    const int64_t down = ceil_div(rows_, tile_rows_), across = ceil_div(columns_, tile_columns_);
    const int64_t tiles = batch_.product() * down * across;
    scope.parallel_for(tiles, ceil_div(target_.size(), tiles), [&](int64_t begin, int64_t end) {
      const Mover mover(scope, target_);
      for (int64_t i = begin; i < end; ++i) {
        copy_tile(scope.isa(), mover, i / (down * across), i / across % down * tile_rows_,
                  i % across * tile_columns_);
      }
    });
  }

 private:
  void copy_tile(Isa isa, const Mover& mover, int64_t matrix, int64_t row, int64_t column) const {
    const int64_t rows = std::min(tile_rows_, rows_ - row);
    const int64_t columns = std::min(tile_columns_, columns_ - column);
    const char* from = source_ + size_ * (locate(batch_, batch_source_, batch_.size(), matrix) +
                                          row * source_stride_ + column * width_);
    char* to = element_at(target_, locate(batch_, batch_target_, batch_.size(), matrix) +
                                       column * target_stride_ + row * width_);
    const auto transpose_to = [&](char* tile, int64_t stride) {
      const auto loop = OL_SIMD(isa, transpose_block);
      loop(from, source_stride_ * size_, tile, stride * size_, rows, columns, width_ * size_);
    };
    if (!mover.is_streaming() && target_stride_ == rows * width_) {
      return transpose_to(to, target_stride_);
    }
    // Distant rows compete for the same cache sets, so each is finished here and written at once.
    alignas(kCacheLineBytes) char tile[kTileBytes];
    transpose_to(tile, rows * width_);
    mover.copy_rows(tile, rows * width_, to, target_stride_, columns, rows * width_);
  }

  const char* source_;
  Tensor& target_;
  int64_t size_, width_, rows_, columns_, source_stride_, target_stride_;
  int64_t tile_rows_, tile_columns_;
  Shape batch_, batch_source_, batch_target_;
};

// The axis along which the source's items are adjacent, if tiles are worth it; otherwise -1.
int64_t axis_to_tile(const Walk& walk, const Tensor& target) {
  if (target.dtype() == DType::String || walk.width * target.item_size() >= kLargeItemBytes ||
      walk.strides.back() == 0) {
    return -1;
  }
  for (int64_t axis = 0; axis + 1 < walk.shape.size(); ++axis) {
    const bool is_adjacent = walk.strides[axis] == walk.width;
    if (is_adjacent && walk.shape[axis] * walk.shape.back() >= 2 * kFewItems) return axis;
  }
  return -1;
}

}  // namespace

Tensor strided_copy(const NodeScope& scope, const Tensor& source, int64_t first, const Shape& shape,
                    const Shape& strides) {
  if (shape.product() == 0) return Tensor(source.dtype(), shape);
  const StridedLoop merged(shape, {strides});
  Walk walk{element_at(source, first), merged.shape(), merged.strides(0), 1};
  if (walk.strides.back() == 1) {
    walk.width = walk.shape.back();
    walk.shape.pop_back();
    walk.strides.pop_back();
  }
  if (walk.shape.empty()) return source.view(first, shape);

  Tensor target(source.dtype(), shape);
  if (const int64_t axis = axis_to_tile(walk, target); axis >= 0) {
    TiledCopy(walk, axis, target).run(scope);
  } else if (walk.shape.back() < kFewItems && walk.width < kFewItems) {
    copy_by_table(scope, walk, target);
  } else {
    copy_by_runs(scope, walk, target);
  }
  return target;
}

Tensor transpose(const NodeScope& scope, const Tensor& tensor, const Shape& permutation) {
  OL_CHECK(permutation.size() == tensor.rank(), "the permutation ", permutation,
           " does not suit shape ", tensor.shape());
  const Shape source_strides = contiguous_strides(tensor.shape());
  Shape shape, strides;
  for (int64_t axis : normalize_axes(permutation, tensor.rank())) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(source_strides[axis]);
  }
  return strided_copy(scope, tensor, 0, shape, strides);
}

Tensor move_axis(const NodeScope& scope, const Tensor& tensor, int64_t from, int64_t to) {
  Shape permutation;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (axis != from) permutation.push_back(axis);
  }
  permutation.insert(to, from);
  return transpose(scope, tensor, permutation);
}

}  // namespace onnx_light
