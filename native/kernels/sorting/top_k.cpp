// TopK. The result is always sorted, and NaN is the largest value.
#include "core/kernel.h"
#include "core/strided.h"
#include "kernels/reduction/axis_split.h"
#include "kernels/sorting/order.h"

namespace onnx_light {
namespace {

void top_k(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", -1), x.rank());
  const int64_t k = ctx.opset() < 10 ? ctx.node().get_int("k") : ctx.input(1).to_int();
  OL_CHECK(k >= 0 && k <= x.dim(axis), "k is ", k, ", but axis ", axis, " has ", x.dim(axis),
           " elements");
  Shape shape = x.shape();
  shape[axis] = k;
  Tensor& values = ctx.output(0, x.dtype(), shape);
  int64_t* indices = ctx.output(1, DType::Int64, shape).data<int64_t>();
  if (values.size() == 0) return;

  const bool largest = ctx.node().get_int("largest", 1);
  const AxisSplit from = AxisSplit::at(x.shape(), axis), to = AxisSplit::at(shape, axis);
  const Tensor numbers = comparable(ctx, x);
  const int64_t length = from.length, stride = from.inner;
  ctx.parallel_for(from.lines(), length, [&](int64_t begin, int64_t end) {
    Tensor keys(numbers.dtype(), {length});
    Ranker ranker(ctx.isa(), keys.item_size(), length);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t source = from.offset_of(line), target = to.offset_of(line);
      const char* row = numbers.raw() + source * numbers.item_size();
      if (stride > 1) gather_elements(keys.dtype(), row, stride, keys.raw(), length);
      make_keys(ctx.isa(), keys.dtype(), stride > 1 ? keys.raw() : row, length, largest,
                keys.raw());
      const int64_t* best = ranker.least(keys.raw(), length, k);
      dispatch_by_size(x.dtype(), [&]<class T>() {
        for (int64_t i = 0; i < k; ++i) {
          indices[target + i * stride] = best[i];
          values.raw<T>()[target + i * stride] = x.raw<T>()[source + best[i] * stride];
        }
      });
    }
  });
}

OL_REGISTER(KernelDef("TopK", 1).types(kNumbers).parallel(16384).run(top_k));

}  // namespace
}  // namespace onnx_light
