// Concat and Split.
#include "kernels/shape/concat.h"

#include "kernels/shape/arguments.h"
#include "kernels/shape/blocks.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// Seen as a matrix, the whole is its parts side by side. This one has columns [begin, end).
struct Part {
  char* data;
  int64_t begin, end;
};

enum class Direction { Join, Part };

void move_parts(const NodeScope& scope, const Tensor& whole, const Part* parts, int64_t count,
                Direction direction) {
  if (whole.size() == 0) return;
  const int64_t columns = parts[count - 1].end, size = whole.item_size();
  // The parts of a band are moved while its lines of the whole are still in the cache. Narrow parts
  // need several rows each, or the hardware cannot follow so many at once.
  const int64_t most_rows = std::max<int64_t>(
      kBandBytes / (columns * size), columns * size / count < kShortestStreamedRow ? 16 : 1);
  scope.parallel_for(whole.size(), [&](int64_t begin, int64_t end) {
    const Mover mover(scope, whole);
    for_each_band(begin, end, columns, most_rows, [&](const Band& band) {
      for (const Part* part = parts; part < parts + count && part->begin < band.end; ++part) {
        const int64_t first = std::max(band.begin, part->begin);
        const int64_t width = std::min(band.end, part->end) - first;
        if (width <= 0) continue;
        const int64_t stride = part->end - part->begin;
        char* in_part = part->data + (band.row * stride + first - part->begin) * size;
        char* in_whole = const_cast<char*>(whole.raw()) + (band.row * columns + first) * size;
        if (direction == Direction::Join) {
          mover.copy_rows(in_part, stride, in_whole, columns, band.rows, width);
        } else {
          mover.copy_rows(in_whole, columns, in_part, stride, band.rows, width);
        }
      }
    });
  });
}

// `free_axis` may differ; -1 for none.
void require_matching(const Shape& first, const Shape& other, int64_t free_axis) {
  bool matches = first.size() == other.size();
  for (int64_t axis = 0; matches && axis < first.size(); ++axis) {
    matches = axis == free_axis || first[axis] == other[axis];
  }
  OL_CHECK(matches, "shapes ", first, " and ", other, " cannot be joined");
}

void run_concat(Context& ctx) {
  const auto input_at = [&](int64_t i) -> const Tensor& { return ctx.input(i); };
  ctx.set_output(0,
                 concatenate(ctx, ctx.input_count(), input_at, ctx.node().get_int("axis"), false));
}

void run_split(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const int64_t count = ctx.output_count(), extent = x.shape()[axis];
  OL_CHECK(count > 0 && ctx.node().get_int("num_outputs", count) == count,
           "num_outputs is not the number of outputs, ", count);
  Shape extents = ints_argument(ctx, "split", 1, 13);
  if (extents.empty()) {
    const int64_t each = ceil_div(extent, count);
    OL_CHECK(ctx.opset() >= 18 ? each * (count - 1) <= extent : extent % count == 0,
             "an axis of size ", extent, " does not split into ", count, " parts");
    extents.resize(count, each);
    extents.back() = extent - each * (count - 1);
  }
  OL_CHECK(extents.size() == count, "split ", extents, " does not suit ", count, " outputs");
  split(
      ctx, x, axis, count, [&](int64_t i) { return extents[i]; },
      [&](int64_t i, Tensor part) { ctx.set_output(i, std::move(part)); });
}

OL_REGISTER(KernelDef("Concat", 4).types(kAllTypes).parallel().run(run_concat));
OL_REGISTER(KernelDef("Split", 2).types(kAllTypes).parallel().run(run_split));

}  // namespace

Tensor concatenate(const NodeScope& scope, int64_t count,
                   FunctionRef<const Tensor&(int64_t)> tensor_at, int64_t axis, bool new_axis) {
  OL_CHECK(count > 0, "there is no tensor to join");
  const Tensor& first = tensor_at(0);
  axis = normalize_axis(axis, first.rank() + new_axis);
  Shape shape = first.shape();
  if (new_axis) shape.insert(axis, 0);
  shape[axis] = 0;
  const int64_t inner = shape.product(axis + 1, shape.size());
  Scratch<Part> parts(count);
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& tensor = tensor_at(i);
    require_same_type(first, tensor, "every tensor");
    require_matching(first.shape(), tensor.shape(), new_axis ? -1 : axis);
    const int64_t before = shape[axis];
    shape[axis] = checked_add(before, new_axis ? 1 : tensor.shape()[axis]);
    parts[i] = {const_cast<char*>(tensor.raw()), before * inner, shape[axis] * inner};
  }
  if (count == 1) return first.reshaped(shape);
  Tensor whole(first.dtype(), shape);
  move_parts(scope, whole, parts.data(), count, Direction::Join);
  return whole;
}

void split(const NodeScope& scope, const Tensor& whole, int64_t axis, int64_t count,
           FunctionRef<int64_t(int64_t)> extent_of, FunctionRef<void(int64_t, Tensor)> take) {
  const auto [outer, extent, inner] = AroundAxis(whole.shape(), axis);
  Scratch<Part> parts(count);
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    OL_CHECK(extent_of(i) >= 0, "a part cannot have size ", extent_of(i));
    total = checked_add(total, extent_of(i));
  }
  OL_CHECK(total == extent, "the parts add up to ", total, ", but the axis has size ", extent);

  const bool as_views = outer == 1 || count == 1;
  Shape shape = whole.shape();
  for (int64_t i = 0, column = 0; i < count; column = parts[i++].end) {
    shape[axis] = extent_of(i);
    Tensor part = as_views ? whole.view(column, shape) : Tensor(whole.dtype(), shape);
    parts[i] = {part.raw(), column, column + shape[axis] * inner};
    take(i, std::move(part));
  }
  if (!as_views) move_parts(scope, whole, parts.data(), count, Direction::Part);
}

}  // namespace onnx_light
