#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

void run_one_hot(Context& ctx) {
  const Tensor indices = ctx.cast(ctx.input(0), DType::Int64);
  const Tensor& values = ctx.input(2);
  const int64_t depth = ctx.input(1).to_int();
  OL_CHECK(depth >= 0, "depth cannot be ", depth);
  OL_CHECK(values.size() == 2, "values must be [off, on], not of shape ", values.shape());
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", -1), indices.rank() + 1);
  Shape shape = indices.shape();
  shape.insert(axis, depth);
  Tensor& y = ctx.output(0, values.dtype(), shape);
  fill_tensor(ctx, values.raw(), y);

  // Before opset 11 a negative index is out of range, as is a huge unsigned one that now looks so.
  const bool wraps = ctx.opset() >= 11 && ctx.input(0).dtype() != DType::UInt64;
  const int64_t inner = AroundAxis(shape, axis).inner, size = y.item_size();
  const int64_t* index = indices.data<int64_t>();
  const auto mark = [&](auto set) {
    ctx.parallel_for(indices.size(), [&](int64_t begin, int64_t end) {
      int64_t slice = begin / inner * depth, column = begin % inner;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t hot = index[i] < 0 && wraps ? index[i] + depth : index[i];
        if (hot >= 0 && hot < depth) set(y.raw() + ((slice + hot) * inner + column) * size);
        if (++column == inner) column = 0, slice += depth;
      }
    });
  };
  const char* on = element_at(values, 1);
  if (y.dtype() == DType::String) {
    return mark([&](char* target) { copy_elements(DType::String, on, target, 1); });
  }
  dispatch_by_size(y.dtype(), [&]<class T>() {
    mark([on](char* target) { __builtin_memcpy(target, on, sizeof(T)); });
  });
}

OL_REGISTER(KernelDef("OneHot", 9).keyed_by_input(2).types(kAllTypes).parallel().run(run_one_hot));

}  // namespace
}  // namespace onnx_light
