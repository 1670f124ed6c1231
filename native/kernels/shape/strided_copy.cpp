#include "kernels/shape/strided_copy.h"

#include "core/error.h"
#include "core/streaming.h"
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
// Rows that are a multiple of this apart compete for a few sets of the first-level cache.
constexpr int64_t kConflictingBytes = 1024;
constexpr int64_t kWidestSquare = 16;

struct TileSize {
  int64_t bytes, row_bytes;
};
// Memory is fast only in long rows, which is worth a tile that needs the second-level cache.
constexpr TileSize kCacheTile = {kBandBytes, 256}, kMemoryTile = {128 << 10, 1024};

// Merged axes over items, each of `width` elements that are adjacent in source and target.
struct Walk {
  const Tensor& tensor;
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
    const Mover mover(scope, target, walk.tensor);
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
    const Mover mover(scope, target, walk.tensor);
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
// Those that follow each other along the target's rows are layers, of which a tile may take
// several.
class TiledCopy {
 public:
  TiledCopy(const Walk& walk, int64_t axis, Tensor& target, bool streaming)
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
      if (k + 2 == walk.shape.size()) {
        layers_ = walk.shape[k], layer_stride_ = walk.strides[k];
        break;
      }
      // In the order of the source, whose lines may serve several matrices.
      int64_t place = batch_.size();
      while (place > 0 && batch_source_[place - 1] < walk.strides[k]) --place;
      batch_.insert(place, walk.shape[k]);
      batch_source_.insert(place, walk.strides[k]);
      batch_target_.insert(place, item_strides[k] * width_);
    }
    staged_ = streaming || target_stride_ * size_ % kConflictingBytes == 0;
    choose_tile(streaming ? kMemoryTile : kCacheTile);
  }

  void run(const NodeScope& scope) const {
    const int64_t down = ceil_div(rows_, tile_rows_), across = ceil_div(columns_, tile_columns_);
    const int64_t deep = ceil_div(layers_, tile_layers_), matrices = batch_.product();
    const int64_t tiles = matrices * deep * down * across;
    scope.parallel_for(tiles, ceil_div(target_.size(), tiles), [&](int64_t begin, int64_t end) {
      const Mover mover(scope, target_);
      Scratch<char> buffer(staged_ * buffer_stride(tile_layers_ * tile_rows_ * width_) *
                           tile_columns_ * size_);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t stack = i / (down * across);
        copy_tile(scope.isa(), mover, buffer.data(), stack / deep, stack % deep * tile_layers_,
                  i % down * tile_rows_, i / down % across * tile_columns_);
      }
    });
  }

 private:
  // A matrix that is narrow in one direction gets tiles that are long in the other.
  void choose_tile(TileSize tile) {
    const int64_t items = tile.bytes / (width_ * size_);
    const int64_t side = std::max<int64_t>(tile.row_bytes / (width_ * size_), kWidestSquare);
    tile_rows_ =
        rows_ < 2 * side ? rows_ : std::min(rows_, std::max(side, items / columns_ / side * side));
    tile_columns_ = std::min(columns_, items / tile_rows_);
    if (tile_columns_ < columns_ && tile_columns_ > kWidestSquare)
      tile_columns_ -= tile_columns_ % kWidestSquare;
    tile_layers_ = tile_rows_ == rows_ ? std::min(layers_, items / (rows_ * tile_columns_)) : 1;
  }

  // Long rows get a spare line between them, lest they compete in the buffer too.
  int64_t buffer_stride(int64_t length) const {
    return length + (length * size_ >= kConflictingBytes / 2 ? kCacheLineBytes / size_ : 0);
  }

  void copy_tile(Isa isa, const Mover& mover, char* buffer, int64_t matrix, int64_t layer,
                 int64_t row, int64_t column) const {
    const int64_t layers = std::min(tile_layers_, layers_ - layer);
    const int64_t rows = std::min(tile_rows_, rows_ - row);
    const int64_t columns = std::min(tile_columns_, columns_ - column);
    const char* from =
        source_ + size_ * (locate(batch_, batch_source_, batch_.size(), matrix) +
                           layer * layer_stride_ + row * source_stride_ + column * width_);
    char* to = element_at(target_, locate(batch_, batch_target_, batch_.size(), matrix) +
                                       column * target_stride_ + (layer * rows_ + row) * width_);
    const int64_t length = layers * rows * width_;
    const int64_t stride = staged_ ? buffer_stride(length) : target_stride_;
    for (int64_t i = 0; i < layers; ++i) {
      const auto loop = OL_SIMD(isa, transpose_block);
      loop(from + i * layer_stride_ * size_, source_stride_ * size_,
           (staged_ ? buffer : to) + i * rows * width_ * size_, stride * size_, rows, columns,
           width_ * size_);
    }
    if (staged_) mover.copy_rows(buffer, stride, to, target_stride_, columns, length);
  }

  const char* source_;
  Tensor& target_;
  int64_t size_, width_, rows_, columns_, source_stride_, target_stride_;
  int64_t layers_ = 1, layer_stride_ = 0;
  int64_t tile_rows_, tile_columns_, tile_layers_;
  bool staged_;  // Whether a tile is put together in a buffer, and then written a row at a time.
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
  Walk walk{source, element_at(source, first), merged.shape(), merged.strides(0), 1};
  if (walk.strides.back() == 1) {
    walk.width = walk.shape.back();
    walk.shape.pop_back();
    walk.strides.pop_back();
  }
  if (walk.shape.empty()) return source.view(first, shape);

  Tensor target(source.dtype(), shape);
  if (const int64_t axis = axis_to_tile(walk, target); axis >= 0) {
    // Tiles defeat the prefetcher, so they gain from streaming as early as one thread does.
    const bool streams = target.dtype() != DType::String && pays_to_stream(2 * target.bytes(), 1);
    TiledCopy(walk, axis, target, streams).run(scope);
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
