#include "kernels/elementwise/loops.h"

namespace onnx_light {
namespace OL_ISA {

// `Words` of T make one element.
template <class T, int Words = 1>
void select(const void* const* inputs, void* output, int64_t count, bool streams) {
  constexpr int size = sizeof(T) * Words;
  if (streams)
    return stream_in_blocks(select<T, Words>, inputs, {1, size, size}, output, size, count);
  const auto* condition = static_cast<const uint8_t*>(inputs[0]);
  const auto *x = static_cast<const T*>(inputs[1]), *y = static_cast<const T*>(inputs[2]);
  T* out = static_cast<T*>(output);
  OL_INDEPENDENT
  for (int64_t i = 0; i < count * Words; ++i) {
    // Both are read first, so that the choice is a blend and not a branch.
    const T if_true = x[i], if_false = y[i];
    out[i] = condition[i / Words] ? if_true : if_false;
  }
}

}  // namespace OL_ISA

OL_LOOPS(where) {
  if (type == DType::Complex64) return select<uint32_t, 2>;
  if (type == DType::Complex128) return select<uint64_t, 2>;
  const int64_t size = item_size(type);
  if (size <= 2) return size == 1 ? select<uint8_t> : select<uint16_t>;
  return size == 4 ? select<uint32_t> : select<uint64_t>;
}

}  // namespace onnx_light

#if OL_ONCE
#include "core/strided.h"
#include "kernels/elementwise/map.h"

namespace onnx_light {
namespace {

void select_strings(Context& ctx, Tensor& result) {
  const auto whole = [&](int index) { return broadcast_to(ctx, ctx.input(index), result.shape()); };
  const Tensor condition = whole(0), x = whole(1), y = whole(2);
  ctx.parallel_for(result.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      result.data<std::string>()[i] = (condition.raw()[i] ? x : y).data<std::string>()[i];
    }
  });
}

void run_where(Context& ctx) {
  const Tensor &condition = ctx.input(0), &x = ctx.input(1), &y = ctx.input(2);
  OL_CHECK(condition.dtype() == DType::Bool, "the condition must be BOOL, not ", condition.dtype());
  require_same_type(x, y);
  const Shape shape = broadcast_shape({&condition, &x, &y});
  if (x.dtype() == DType::String) return select_strings(ctx, ctx.output(0, x.dtype(), shape));
  map_bits_into(ctx, where_loop(ctx.isa(), x.dtype()), {&condition, &x, &y},
                ctx.output_in_place(0, x.dtype(), shape, {1, 2}));
}

OL_REGISTER(KernelDef("Where", 9).keyed_by_input(1).types(kAllTypes).parallel().run(run_where));

}  // namespace
}  // namespace onnx_light
#endif
