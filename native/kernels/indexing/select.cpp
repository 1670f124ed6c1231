// NonZero and Compress: the size of their result depends on their input's values.
#include "kernels/indexing/gather.h"
#include "kernels/indexing/index_loops.h"
#include "kernels/indexing/positions.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// The true entries of a list of flags. They are counted by blocks first, so that each block knows
// where its share of the result begins.
class Selection {
 public:
  Selection(const NodeScope& scope, const char* flags, int64_t length)
      : scope_(scope),
        flags_(flags),
        length_(length),
        blocks_(ceil_div(length, kPositionsAtOnce)),
        starts_(blocks_ + 1) {
    scope.parallel_for(blocks_, kPositionsAtOnce, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        starts_[i + 1] = OL_SIMD(scope.isa(), count_true)(flags + i * kPositionsAtOnce, size_of(i));
      }
    });
    starts_[0] = 0;
    for (int64_t i = 0; i < blocks_; ++i) starts_[i + 1] += starts_[i];
  }

  int64_t count() const { return starts_[blocks_]; }

  // Calls body(first, count, positions) in parallel, for entries [first, first + count).
  void for_each(FunctionRef<void(int64_t, int64_t, const int64_t*)> body) const {
    scope_.parallel_for(blocks_, kPositionsAtOnce, [&](int64_t begin, int64_t end) {
      int64_t positions[kPositionsAtOnce];
      for (int64_t i = begin; i < end; ++i) {
        if (starts_[i + 1] == starts_[i]) continue;
        const int64_t first = i * kPositionsAtOnce;
        OL_SIMD(scope_.isa(), list_true)(flags_ + first, size_of(i), first, positions);
        body(starts_[i], starts_[i + 1] - starts_[i], positions);
      }
    });
  }

 private:
  int64_t size_of(int64_t block) const {
    return std::min(kPositionsAtOnce, length_ - block * kPositionsAtOnce);
  }

  const NodeScope& scope_;
  const char* flags_;
  int64_t length_, blocks_;
  Scratch<int64_t> starts_;
};

// One byte for each element, zero if it is. Single bytes are their own flags.
Tensor nonzero_flags(const NodeScope& scope, const Tensor& x) {
  if (x.item_size() == 1) return x;
  if (kNumbers.contains(x.dtype())) return scope.cast(x, DType::Bool);
  Tensor flags(DType::Bool, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto either_part = [&](const auto* parts) { return parts[2 * i] || parts[2 * i + 1]; };
    flags.raw<bool>()[i] = x.dtype() == DType::String      ? !x.raw<std::string>()[i].empty()
                           : x.dtype() == DType::Complex64 ? either_part(x.raw<float>())
                                                           : either_part(x.raw<double>());
  }
  return flags;
}

// Positions within one row of the input share all their coordinates but the last.
void write_coordinates(const Shape& shape, const int64_t* __restrict positions, int64_t count,
                       int64_t* coordinates, int64_t stride) {
  const int64_t last = shape.size() - 1, columns = shape[last];
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    int64_t row = positions[begin] / columns;
    const int64_t row_start = row * columns;
    int64_t* out = coordinates + last * stride;
    for (; end < count && positions[end] - row_start < columns; ++end) {
      out[end] = positions[end] - row_start;
    }
    for (int64_t axis = last - 1; axis >= 0; row /= shape[axis--]) {
      const int64_t coordinate = row % shape[axis];
      for (int64_t i = begin; i < end; ++i) coordinates[axis * stride + i] = coordinate;
    }
  }
}

void run_non_zero(Context& ctx) {
  const Tensor flags = nonzero_flags(ctx, ctx.input(0));
  const Selection selection(ctx, flags.raw(), flags.size());
  int64_t* y = ctx.output(0, DType::Int64, {flags.rank(), selection.count()}).data<int64_t>();
  if (flags.rank() == 0) return;
  selection.for_each([&](int64_t first, int64_t count, const int64_t* positions) {
    write_coordinates(flags.shape(), positions, count, y + first, selection.count());
  });
}

void run_compress(Context& ctx) {
  const Tensor &given = ctx.input(0), &condition = ctx.input(1);
  OL_CHECK(condition.dtype() == DType::Bool && condition.rank() == 1,
           "the condition must be a list of BOOL, not ", condition.dtype(), " of shape ",
           condition.shape());
  const Tensor x = ctx.node().has("axis") ? given : given.reshaped({given.size()});
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const AroundAxis around(x.shape(), axis);
  for (int64_t i = around.extent; i < condition.size(); ++i) {
    OL_CHECK(!condition.raw()[i], "the condition selects entry ", i, " of only ", around.extent);
  }
  const Selection selection(ctx, condition.raw(), condition.size());
  Shape shape = x.shape();
  shape[axis] = selection.count();
  Tensor& y = ctx.output(0, x.dtype(), shape);
  if (around.outer == 1 && around.inner == 1) {
    return selection.for_each([&](int64_t first, int64_t count, const int64_t* positions) {
      Mover(ctx, y).gather_rows(x.raw(), positions, element_at(y, first), count, 1);
    });
  }
  Scratch<int64_t> rows(selection.count());
  selection.for_each([&](int64_t first, int64_t count, const int64_t* positions) {
    for (int64_t i = 0; i < count; ++i) rows[first + i] = positions[i] * around.inner;
  });
  gather_along_axis(ctx, x, around, rows.data(), selection.count(), y);
}

constexpr TypeSet kNonZeroTypes = kNumbers | kComplex | DType::Bool | DType::String;
OL_REGISTER(KernelDef("NonZero", 9).types(kNonZeroTypes).parallel().run(run_non_zero));
OL_REGISTER(KernelDef("Compress", 9).types(kAllTypes).parallel().run(run_compress));

}  // namespace
}  // namespace onnx_light
