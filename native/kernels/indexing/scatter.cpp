// Scatter, ScatterElements, ScatterND and TensorScatter.
#include "kernels/indexing/scatter_updates.h"
#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// Output 0 with the contents of input 0: the same memory, if nothing else needs it.
Tensor& writable_data(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output_in_place(0, x.dtype(), x.shape());
  if (y.raw() != x.raw()) copy_tensor(ctx, x, y);
  return y;
}

void scatter(Context& ctx, Locator locate, int64_t rows, int64_t width, int64_t groups) {
  const Tensor &x = ctx.input(0), &values = ctx.input(2);
  require_same_type(x, values, "updates");
  auto reduction = static_cast<Reduction>(
      ctx.node().get_choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
  const DType wide = reduced_as(x.dtype(), reduction);
  if (wide == x.dtype()) {
    return apply_updates(ctx, {values, locate, rows, width, groups}, reduction, writable_data(ctx));
  }
  Tensor y = ctx.cast(x, wide);
  apply_updates(ctx, {ctx.cast(values, wide), locate, rows, width, groups}, reduction, y);
  ctx.set_output(0, ctx.cast(y, x.dtype()));
}

void require_update_shape(const Context& ctx, const Shape& expected) {
  const Shape& shape = ctx.input(2).shape();
  OL_CHECK(shape == expected, "updates must have shape ", expected, ", not ", shape);
}

void run_scatter_elements(Context& ctx) {
  const Tensor &x = ctx.input(0), &indices = ctx.input(1);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const ElementIndices locate(ctx, indices, x.shape(), axis);
  require_update_shape(ctx, indices.shape());
  scatter(ctx, locate, indices.size(), 1, indices.shape().product(0, axis));
}

void run_scatter_nd(Context& ctx) {
  const TupleIndices tuples(ctx.input(1), ctx.input(0).shape(), 0);
  require_update_shape(ctx, tuples.selected_shape());
  scatter(ctx, tuples, tuples.count(), tuples.width(), 1);
}

// Where each sample of the batch writes its first step.
Shape read_write_indices(const Context& ctx, int64_t capacity, int64_t length) {
  const bool circular = ctx.node().get_choice("mode", {"linear", "circular"}) == 1;
  const int64_t batch = ctx.input(0).dim(0);
  Shape starts = ctx.has_input(2) ? ctx.input(2).to_ints() : Shape::filled(batch, 0);
  OL_CHECK(starts.size() == batch, "write_indices must have ", batch, " entries, not ",
           starts.size());
  for (int64_t& start : starts) {
    OL_CHECK(circular || (start >= 0 && start <= capacity - length), length, " steps at index ",
             start, " do not fit in a cache of ", capacity);
    start = (start % capacity + capacity) % capacity;
  }
  return starts;
}

void run_tensor_scatter(Context& ctx) {
  const Tensor &cache = ctx.input(0), &update = ctx.input(1);
  require_same_type(cache, update, "update");
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", -2), cache.rank());
  OL_CHECK(axis > 0, "axis cannot be the batch's");
  const AroundAxis around(cache.shape(), axis);
  const int64_t length = update.rank() == cache.rank() ? update.shape()[axis] : 0;
  Shape expected = cache.shape();
  expected[axis] = std::min(length, around.extent);
  OL_CHECK(update.shape() == expected, "an update of shape ", update.shape(),
           " does not fit a cache of shape ", cache.shape());
  Tensor& y = writable_data(ctx);
  if (update.size() == 0) return;

  const Shape starts = read_write_indices(ctx, around.extent, length);
  const int64_t per_sample = around.outer / starts.size(), inner = around.inner;
  ctx.parallel_for(around.outer, length * inner, [&](int64_t begin, int64_t end) {
    const Mover mover(ctx, update);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t start = starts[i / per_sample],
                    unwrapped = std::min(length, around.extent - start);
      mover.copy(element_at(update, i * length * inner),
                 element_at(y, (i * around.extent + start) * inner), unwrapped * inner);
      mover.copy(element_at(update, (i * length + unwrapped) * inner),
                 element_at(y, i * around.extent * inner), (length - unwrapped) * inner);
    }
  });
}

// Scatter was deprecated in opset 11, when ScatterElements replaced it.
OL_REGISTER(KernelDef("Scatter", 9).types(kAllTypes).parallel().run(run_scatter_elements));
OL_REGISTER(KernelDef("ScatterElements", 11).types(kAllTypes).parallel().run(run_scatter_elements));
OL_REGISTER(KernelDef("ScatterND", 11).types(kAllTypes).parallel().run(run_scatter_nd));
OL_REGISTER(KernelDef("TensorScatter", 24).types(kAllTypes).parallel().run(run_tensor_scatter));

}  // namespace
}  // namespace onnx_light
