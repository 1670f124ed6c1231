// ConstantOfShape, EyeLike and Trilu: results that are wholly or largely one value.
#include <cstring>

#include "core/kernel.h"
#include "kernels/shape/blocks.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

void run_constant_of_shape(Context& ctx) {
  const Tensor value =
      ctx.node().has("value") ? ctx.node().get_tensor("value") : Tensor::zeros(DType::Float, {});
  OL_CHECK(value.size() == 1, "value must have one element, not shape ", value.shape());
  fill_tensor(ctx, value.raw(), ctx.output(0, value.dtype(), ctx.input(0).to_ints()));
}

// Any diagonal beyond the matrix is as good as the first such, and sums with it cannot overflow.
int64_t clamp_diagonal(int64_t k, int64_t rows, int64_t columns) {
  return std::min(std::max(k, -rows - 1), columns + 1);
}

void run_eye_like(Context& ctx) {
  const Tensor& x = ctx.input(0);
  OL_CHECK(x.rank() == 2, "the input must be a matrix, not of shape ", x.shape());
  const DType type = ctx.node().has("dtype") ? to_dtype(ctx.node().get_int("dtype")) : x.dtype();
  OL_CHECK((kNumbers | DType::Bool).contains(type), "the result cannot be of type ", type);
  const int64_t rows = x.shape()[0], columns = x.shape()[1];
  Tensor& y = ctx.output(0, type, x.shape());
  fill_tensor(ctx, zero_element(type), y);
  const int64_t k = clamp_diagonal(ctx.node().get_int("k", 0), rows, columns);
  const int64_t row = std::max<int64_t>(-k, 0), column = std::max<int64_t>(k, 0);
  const int64_t ones = std::min(rows - row, columns - column);
  if (ones <= 0) return;
  Mover(ctx, y).copy_rows(Tensor::scalar(type, 1).raw(), 0, element_at(y, row * columns + column),
                          columns + 1, ones, 1);
}

void run_trilu(Context& ctx) {
  const Tensor& x = ctx.input(0);
  OL_CHECK(x.rank() >= 2, "the input must have at least two axes, not shape ", x.shape());
  const int64_t rows = x.dim(-2), columns = x.dim(-1), size = x.item_size();
  const bool upper = ctx.node().get_int("upper", 1);
  const int64_t k = clamp_diagonal(ctx.has_input(1) ? ctx.input(1).to_int() : 0, rows, columns);
  const char* zero = zero_element(x.dtype());
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  if (y.size() == 0) return;
  // Short rows are copied whole, many at once, and then partly zeroed while they are in the cache.
  const int64_t most_rows = std::max<int64_t>(kBandBytes / (columns * size), 1);
  const bool copies_whole = x.dtype() != DType::String && columns * size < kShortestStreamedRow;
  ctx.parallel_for(y.size() / columns, columns, [&](int64_t begin, int64_t end) {
    const Mover mover(ctx, y);
    for (int64_t row = begin, copied = begin; row < end; ++row) {
      const char* source = x.raw() + row * columns * size;
      char* target = y.raw() + row * columns * size;
      const int64_t left = std::min(std::max<int64_t>(row % rows + k + !upper, 0), columns);
      const int64_t zeros = upper ? left : columns - left;
      char* first_zero = target + (upper ? 0 : left * size);
      if (copies_whole) {
        if (row == copied) {
          copied = std::min(row + most_rows, end);
          std::memcpy(target, source, (copied - row) * columns * size);
        }
        std::memset(first_zero, 0, zeros * size);
      } else {
        const int64_t skipped = upper ? left * size : 0;
        mover.copy(source + skipped, target + skipped, columns - zeros);
        mover.fill(zero, first_zero, zeros);
      }
    }
  });
}

OL_REGISTER(KernelDef("ConstantOfShape", 9)
                .keyed_by_output()
                .types(kAllTypes)
                .parallel()
                .run(run_constant_of_shape));
OL_REGISTER(KernelDef("EyeLike", 9).types(kNumbers | DType::Bool).parallel().run(run_eye_like));
OL_REGISTER(KernelDef("Trilu", 14).types(kAllTypes).parallel().run(run_trilu));

}  // namespace
}  // namespace onnx_light
