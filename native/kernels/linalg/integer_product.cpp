#include "kernels/linalg/integer_product.h"

#include "core/strided.h"
#include "kernels/linalg/integer_gemm.h"

namespace onnx_light {
namespace {

// Below this many rows, packing B costs more than reading its bytes once for each.
constexpr int64_t kFewestRowsToPack = 3;
constexpr double kBytesForThreads = 1 << 18;  // Of B, for such rows: five microseconds.

QuantizedMatrix quantized(const Tensor& values, const Tensor& zero_points, int64_t rows,
                          int64_t columns) {
  OL_CHECK(kQuantizedBytes.contains(values.dtype()), "expected INT8 or UINT8, not ",
           values.dtype());
  return {values.raw<uint8_t>(),      rows, columns, columns, values.dtype() == DType::Int8,
          zero_points.data<int16_t>()};
}

QuantizedMatrix item_of_b(QuantizedMatrix b, int64_t index) {
  b.data += index * b.rows * b.columns, b.zero_points += index * b.columns;
  return b;
}

// Of all matrices of A together; -1 if the model leaves it open.
int64_t known_rows(const StaticType& a) {
  if (!a.has_shape || a.shape.empty()) return -1;
  const Shape leading = a.shape.slice(0, a.shape.size() - 1);
  return leading.contains(-1) ? -1 : leading.product();
}

bool is_one_value(const StaticType& type) {
  return type.has_shape && (type.shape.empty() || type.shape == Shape{1});
}

}  // namespace

Tensor per_line(const NodeScope& scope, const Tensor* parameter, Shape operand, Side side,
                DType type) {
  if (operand.size() == 1) operand.insert(side == Side::A ? 0 : 1, 1);
  operand[operand.size() - (side == Side::A ? 1 : 2)] = 1;
  if (!parameter) return Tensor::zeros(type, operand);
  Tensor values = scope.cast(*parameter, type);
  if (values.size() == 1) values = values.reshaped({});
  if (values.rank() == 1 && side == Side::A) values = values.reshaped({values.size(), 1});
  return broadcast_to(scope, values, operand);
}

IntegerProduct::IntegerProduct(Setup& setup, Inputs inputs) : inputs_(inputs) {
  const Tensor *b = setup.constant(inputs.b), *zero_point = setup.constant(inputs.b_zero_point);
  if (!b || b->rank() < 2 || b->size() == 0 || !kQuantizedBytes.contains(b->dtype()) ||
      !kQuantizedBytes.contains(setup.key_type()) ||
      (!zero_point && setup.has_input(inputs.b_zero_point))) {
    return;
  }
  const Tensor zeros = per_line(setup, zero_point, b->shape(), Side::B, DType::Int16);
  if (setup.key_type() == DType::UInt8 && (!setup.has_input(inputs.a_zero_point) ||
                                           is_one_value(setup.input_type(inputs.a_zero_point)))) {
    bytes_ = ByteWeights(setup, *b, zeros, 255);
  }
  const int64_t rows = known_rows(setup.input_type(inputs.a));
  if (!bytes_.defined()) {
    if (rows >= 0 && rows < kFewestRowsToPack) return;
    pack_pairs(setup, *b, zeros);
  }
  b_shape_ = b->shape();
  keeps_b_ = rows < 0 && !bytes_.defined();
  if (!keeps_b_) setup.drop_constant(inputs.b);
}

void IntegerProduct::pack_pairs(const NodeScope& scope, const Tensor& b, const Tensor& zeros) {
  const int64_t k = b.dim(-2), n = b.dim(-1), count = b.size() / (k * n);
  const int64_t size = packed_b_size<Int16Pair>(scope.isa(), pairs_in(k), n);
  pairs_ = Tensor(DType::Int32, {count, size});
  for (int64_t i = 0; i < count; ++i) {
    const PanelRequest<Int16Pair> all{i,
                                      {0, pairs_in(k), 0, n},
                                      panel_width<Int16Pair>(scope.isa()),
                                      pairs_.data<Int16Pair>() + i * size};
    OL_SIMD(scope.isa(), widen_b)(item_of_b(quantized(b, zeros, k, n), i), all);
  }
}

bool IntegerProduct::has_integers(const Context& ctx) const {
  return kQuantizedBytes.contains(ctx.input(inputs_.a).dtype()) &&
         (!keeps_b_ || kQuantizedBytes.contains(ctx.input(inputs_.b).dtype()));
}

const Shape& IntegerProduct::b_shape(const Context& ctx) const {
  return keeps_b_ ? ctx.input(inputs_.b).shape() : b_shape_;
}

MatMulShapes IntegerProduct::shapes(const Context& ctx) const {
  MatMulShapes shapes(ctx.input(inputs_.a).shape(), b_shape(ctx));
  shapes.merge_rows();
  return shapes;
}

Tensor IntegerProduct::b_zero_points(const Context& ctx) const {
  return per_line(ctx, ctx.optional_input(inputs_.b_zero_point), b_shape(ctx), Side::B,
                  DType::Int16);
}

void IntegerProduct::run(Context& ctx, const MatMulShapes& s, int32_t* sums,
                         const SumsFinished* on_finished) const {
  if (s.count == 0 || s.m == 0 || s.n == 0) return;
  if (keeps_b_ && s.m < kFewestRowsToPack) return multiply_rows(ctx, s, sums, on_finished);
  const Tensor &a = ctx.input(inputs_.a), *a_zero = ctx.optional_input(inputs_.a_zero_point);
  ByteWeights bytes = bytes_;
  if (keeps_b_ && !pairs_.defined() && a.dtype() == DType::UInt8 &&
      (!a_zero || a_zero->size() == 1)) {
    bytes = ByteWeights(ctx, ctx.input(inputs_.b), b_zero_points(ctx), upper_bound_of(ctx, a));
  }
  if (!bytes.defined()) return multiply_pairs(ctx, s, sums, on_finished);
  OL_CHECK(a.dtype() == DType::UInt8, "A was declared as UINT8, but is ", a.dtype());
  bytes.multiply(ctx, s, a, a_zero ? a_zero->to_int() : 0, sums, on_finished);
}

Tensor IntegerProduct::widened_a(Context& ctx, int64_t k) const {
  const Tensor& values = ctx.input(inputs_.a);
  const Tensor zeros = per_line(ctx, ctx.optional_input(inputs_.a_zero_point), values.shape(),
                                Side::A, DType::Int16);
  const QuantizedMatrix a = quantized(values, zeros, zeros.size(), k);
  Tensor widened(DType::Int32, {a.rows, pairs_in(k)});
  ctx.parallel_for(a.rows, k / 8, [&](int64_t first, int64_t last) {
    OL_SIMD(ctx.isa(), widen_a)(a, first, last, widened.data<Int16Pair>());
  });
  return widened;
}

void IntegerProduct::multiply_rows(Context& ctx, const MatMulShapes& s, int32_t* sums,
                                   const SumsFinished* on_finished) const {
  const Tensor a = widened_a(ctx, s.k), zeros = b_zero_points(ctx);
  const QuantizedMatrix b = quantized(ctx.input(inputs_.b), zeros, s.k, s.n);
  const bool is_large = 1.0 * s.count * s.n * s.k >= kBytesForThreads;
  const int64_t tile = round_up(ceil_div(s.n, is_large ? ceil_div(ctx.threads(), s.count) : 1), 64);
  const int64_t tiles = ceil_div(s.n, tile), tasks = s.count * tiles;
  const auto run_task = [&](int64_t task, int) {
    const int64_t item = task / tiles, first = task % tiles * tile,
                  last = std::min(s.n, first + tile);
    for (int64_t i = 0; i < s.m; ++i) {
      const Int16Pair* row = a.data<Int16Pair>() + (s.a_index(item) * s.m + i) * pairs_in(s.k);
      OL_SIMD(ctx.isa(), multiply_row)(row, item_of_b(b, s.b_index(item)), first, last,
                                       sums + (item * s.m + i) * s.n);
    }
    if (on_finished) (*on_finished)(item, {0, s.m, first, last - first});
  };
  if (is_large && tasks >= GemmTuning::of(ctx).minimum_tasks)
    return ctx.parallel_tasks(tasks, run_task);
  for (int64_t task = 0; task < tasks; ++task) run_task(task, 0);
}

void IntegerProduct::multiply_pairs(Context& ctx, const MatMulShapes& s, int32_t* sums,
                                    const SumsFinished* on_finished) const {
  const Tensor a = widened_a(ctx, s.k), zeros = pairs_.defined() ? Tensor() : b_zero_points(ctx);
  const QuantizedMatrix b =
      pairs_.defined() ? QuantizedMatrix{} : quantized(ctx.input(inputs_.b), zeros, s.k, s.n);
  const int64_t pairs = pairs_in(s.k);
  const auto widen = [&](const PanelRequest<Int16Pair>& request) {
    OL_SIMD(ctx.isa(), widen_b)(item_of_b(b, s.b_index(request.item)), request);
  };
  const auto finish = [&](const Product<Int16Pair>& p, const Block& block) {
    (*on_finished)(p.item, block);
  };
  const FunctionRef<void(const PanelRequest<Int16Pair>&)> supply_b(widen);
  const FunctionRef<void(const Product<Int16Pair>&, const Block&)> hook(finish);
  const auto locate = [&](Product<Int16Pair>& p) {
    p.a = {a.data<Int16Pair>() + s.a_index(p.item) * s.m * pairs, pairs};
    p.c = sums + p.item * s.m * s.n;
    if (pairs_.defined()) {
      p.b = packed_matrix(pairs_.data<Int16Pair>() + s.b_index(p.item) * pairs_.dim(1), pairs);
    } else {
      p.supply_b = &supply_b;
    }
  };
  gemm_batch<Int16Pair>(ctx, s.count,
                        {.m = s.m,
                         .n = s.n,
                         .k = pairs,
                         .c_stride = s.n,
                         .on_finished = on_finished ? &hook : nullptr},
                        locate, GemmTuning::of(ctx));
}

}  // namespace onnx_light
