// Any set of axes is folded as a series of passes, each along one axis. A pass cuts long lines into
// pieces, which the next one folds: that keeps long sums accurate, and gives every thread work.
#include "kernels/reduction/axis_split.h"
#include "kernels/reduction/reduce.h"

namespace onnx_light {
namespace {

// With these, no accumulator takes more than 256 additions, even in vectors of 16 bytes.
constexpr int64_t kRowPiece = 4096;
constexpr int64_t kColumnPiece = 256;

// Adjacent dimensions merged while they are all reduced or all kept; those of length 1 dropped.
struct Groups {
  Shape lengths, is_reduced;

  Groups(const Shape& shape, const Shape& axes) {
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!lengths.empty() && is_reduced.back() == axes.contains(axis)) {
        lengths.back() *= shape[axis];
      } else {
        lengths.push_back(shape[axis]);
        is_reduced.push_back(axes.contains(axis));
      }
    }
  }

  // Folding it first leaves the least for later passes. -1 when nothing is left to fold.
  int64_t longest_reduced() const {
    int64_t best = -1;
    for (int64_t i = 0; i < lengths.size(); ++i) {
      if (is_reduced[i] && lengths[i] > (best < 0 ? 1 : lengths[best])) best = i;
    }
    return best;
  }
};

Tensor fold_rows(const NodeScope& scope, const Tensor& x, AxisSplit split, FoldLoops loops) {
  const int64_t size = x.item_size(), length = split.length, pieces = ceil_div(length, kRowPiece);
  Tensor y(x.dtype(), {split.outer, pieces, 1});
  scope.parallel_for(y.size(), ceil_div(length, pieces), [&](int64_t begin, int64_t end) {
    if (pieces == 1) {
      return loops.rows(x.raw() + begin * length * size, end - begin, length,
                        y.raw() + begin * size);
    }
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % pieces * kRowPiece;
      loops.rows(x.raw() + (item / pieces * length + first) * size, 1,
                 std::min(kRowPiece, length - first), y.raw() + item * size);
    }
  });
  return y;
}

Tensor fold_columns(const NodeScope& scope, const Tensor& x, AxisSplit split, FoldLoops loops) {
  const int64_t size = x.item_size(), length = split.length, inner = split.inner;
  const int64_t pieces = ceil_div(length, kColumnPiece), tiles = ceil_div(inner, kTileWidth);
  Tensor y(x.dtype(), {split.outer, pieces, inner});
  const int64_t items = split.outer * pieces * tiles;
  scope.parallel_for(items, ceil_div(x.size(), items), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / tiles, column = item % tiles * kTileWidth;
      const int64_t first = row % pieces * kColumnPiece;
      loops.columns(x.raw() + ((row / pieces * length + first) * inner + column) * size,
                    std::min(kColumnPiece, length - first), inner,
                    std::min(kTileWidth, inner - column), y.raw() + (row * inner + column) * size);
    }
  });
  return y;
}

Tensor fold_once(const NodeScope& scope, const Tensor& x, AxisSplit split, Fold fold) {
  const FoldLoops loops = fold_loops(fold, x.dtype(), scope.isa());
  return split.inner == 1 ? fold_rows(scope, x, split, loops)
                          : fold_columns(scope, x, split, loops);
}

Tensor fold_groups(const NodeScope& scope, Tensor x, Groups groups, Fold fold) {
  int64_t group = groups.longest_reduced();
  if (group < 0) return fold_once(scope, x, {1, 1, x.size()}, fold);
  for (; group >= 0; group = groups.longest_reduced()) {
    x = fold_once(scope, x, AxisSplit::at(groups.lengths, group), fold);
    groups.lengths[group] = x.dim(1);
    if (fold == Fold::AbsSum || fold == Fold::SquareSum) fold = Fold::Sum;
  }
  return x;
}

}  // namespace

Tensor fold_axes(const NodeScope& scope, const Tensor& x, const Shape& axes, Fold fold,
                 Finish finish) {
  Shape kept_shape = x.shape();
  for (int64_t axis : axes) kept_shape[axis] = 1;
  Tensor y = fold_groups(scope, x, Groups(x.shape(), axes), fold).reshaped(kept_shape);
  if (finish == Finish::None) return y;
  scope.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    finish_sums(finish, y.dtype(), scope.isa(), y.raw() + begin * y.item_size(), end - begin,
                x.size() / y.size());
  });
  return y;
}

Shape axis_range(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace onnx_light
