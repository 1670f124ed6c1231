// The elementwise operators of the QLinear family, with Concat, Where and Softmax.
#include "kernels/quantization/code_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "core/strided.h"
#include "kernels/normalization/softmax.h"
#include "kernels/quantization/code_loops.h"
#include "kernels/quantization/linear_loops.h"
#include "kernels/shape/concat.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

Quantized quantized_input(const Context& ctx, int index) {
  return {ctx.input(index), Quantization::of(ctx, index + 1, ctx.input(index).dtype())};
}

Tensor map_pair(const NodeScope& scope, const Quantized& a, const Quantized& b, DType type,
                FunctionRef<void(CodeRun, CodeRun, uint8_t*, int64_t)> loop) {
  const Shape shape = broadcast_shapes(a.codes.shape(), b.codes.shape());
  Tensor y(type, shape);
  const StridedLoop walk(shape, {broadcast_strides(a.codes.shape(), shape),
                                 broadcast_strides(b.codes.shape(), shape)});
  const auto run_of = [&](const Quantized& x, int operand, const int64_t* offsets) {
    return CodeRun{x.codes.raw<uint8_t>() + offsets[operand], walk.step(operand),
                   unsigned_flip(x.codes.dtype()), x.quantization.unsigned_zero()};
  };
  scope.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](int64_t position, const int64_t* offsets, int64_t count) {
      loop(run_of(a, 0, offsets), run_of(b, 1, offsets), y.raw<uint8_t>() + position, count);
    });
  });
  return y;
}

void run_add(Context& ctx) {
  const Quantization y = Quantization::of(ctx, 6, ctx.input(0).dtype());
  ctx.set_output(0, add_quantized(ctx, quantized_input(ctx, 0), quantized_input(ctx, 3), y,
                                  y.rounding(ctx.node())));
}

void run_mul(Context& ctx) {
  const Quantized a = quantized_input(ctx, 0), b = quantized_input(ctx, 3);
  const Quantization y = Quantization::of(ctx, 6, a.codes.dtype());
  const float factor = a.quantization.scale * b.quantization.scale / y.scale;
  const Rounding8 rounding = y.rounding(ctx.node());
  const auto loop = [&](CodeRun left, CodeRun right, uint8_t* out, int64_t count) {
    OL_SIMD(ctx.isa(), multiply_code_runs)(left, right, factor, rounding, out, count);
  };
  ctx.set_output(0, map_pair(ctx, a, b, y.type, loop));
}

// There are only 256 different results.
template <class Function>
Tensor map_reals(const NodeScope& scope, const Quantized& x, const Quantization& y,
                 Function function) {
  Tensor reals = x.quantization.dequantize(scope, all_codes(x.codes.dtype()));
  for (int i = 0; i < 256; ++i) reals.raw<float>()[i] = function(reals.raw<float>()[i]);
  return look_up(scope, x.codes, y.quantize(scope, reals));
}

Tensor requantize(const NodeScope& scope, const Quantized& x, const Quantization& y) {
  const Quantization& from = x.quantization;
  if (from.type == y.type && from.scale == y.scale && from.zero_point == y.zero_point) {
    return x.codes;
  }
  return map_reals(scope, x, y, [](float real) { return real; });
}

template <class Function>
void run_activation(Context& ctx, Function function) {
  ctx.set_output(0, map_reals(ctx, quantized_input(ctx, 0),
                              Quantization::of(ctx, 3, ctx.input(0).dtype()), function));
}

void run_sigmoid(Context& ctx) {
  run_activation(ctx, [](float x) { return 1 / (1 + std::exp(-x)); });
}

void run_leaky_relu(Context& ctx) {
  const float alpha = ctx.node().get_float("alpha", 0.01f);
  run_activation(ctx, [alpha](float x) { return x < 0 ? alpha * x : x; });
}

void run_look_up(Context& ctx) { ctx.set_output(0, look_up(ctx, ctx.input(0), ctx.input(1))); }

void run_concat(Context& ctx) {
  OL_CHECK(ctx.input_count() >= 5 && ctx.input_count() % 3 == 2,
           "after Y's scale and zero point, each tensor must come with its own two");
  const Quantization y = Quantization::of(ctx, 0, ctx.input(1).dtype());
  std::vector<Tensor> parts;
  for (int i = 2; i < ctx.input_count(); i += 3) {
    parts.push_back(requantize(ctx, quantized_input(ctx, i), y));
  }
  const auto part = [&](int64_t i) -> const Tensor& { return parts[i]; };
  ctx.set_output(0, concatenate(ctx, parts.size(), part, ctx.node().get_int("axis"), false));
}

void run_where(Context& ctx) {
  const Quantization z = Quantization::of(ctx, 7, ctx.input(1).dtype());
  const Shape shape = broadcast_shapes(
      ctx.input(0).shape(), broadcast_shapes(ctx.input(1).shape(), ctx.input(4).shape()));
  OL_CHECK(ctx.input(0).dtype() == DType::Bool, "the condition must be BOOL");
  const Tensor condition = broadcast_to(ctx, ctx.input(0), shape),
               x = broadcast_to(ctx, requantize(ctx, quantized_input(ctx, 1), z), shape),
               y = broadcast_to(ctx, requantize(ctx, quantized_input(ctx, 4), z), shape);
  uint8_t* out = ctx.output(0, z.type, shape).raw<uint8_t>();
  ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(ctx.isa(), select_codes)(condition.raw<uint8_t>() + begin, x.raw<uint8_t>() + begin,
                                     y.raw<uint8_t>() + begin, out + begin, end - begin);
  });
}

void run_softmax(Context& ctx) {
  const Quantized x = quantized_input(ctx, 0);
  const Quantization y = Quantization::of(ctx, 3, x.codes.dtype());
  const int64_t rank = x.codes.rank(), axis = normalize_axis(ctx.node().get_int("axis", -1), rank);
  // Before opset 13, a line spans all axes from this one on.
  const bool spans = ctx.node().get_int("opset") < 13;
  const Tensor lines = spans ? x.codes : move_axis(ctx, x.codes, axis, rank - 1);
  const int64_t length = lines.shape().product(spans ? axis : rank - 1, rank);
  const float zero = x.quantization.zero_point;
  Tensor result(y.type, lines.shape());
  const int64_t count = length ? lines.size() / length : 0;
  ctx.parallel_for(count, 4 * length, [&](int64_t begin, int64_t end) {
    constexpr int64_t kElementsAtOnce = 4096;
    const int64_t piece = round_up(kElementsAtOnce, length);
    Scratch<float> reals(piece);
    for (int64_t at = begin * length; at < end * length; at += piece) {
      const int64_t size = std::min(piece, end * length - at);
      OL_SIMD(ctx.isa(), dequantize)(y.type, lines.raw() + at, {&x.quantization.scale, &zero, size},
                                     reals.data(), size);
      for (int64_t i = 0; i < size; i += length) {
        OL_SIMD(ctx.isa(), softmax_row)(&reals[i], &reals[i], length);
      }
      OL_SIMD(ctx.isa(), round_to_codes)(reals.data(), y.scale, y.rounding(),
                                         result.raw<uint8_t>() + at, size);
    }
  });
  ctx.set_output(0, spans ? result : move_axis(ctx, result, rank - 1, axis));
}

KernelDef qlinear(const char* name) {
  return KernelDef(name, 1).domain("com.microsoft").types(kQuantizedBytes).parallel();
}

OL_REGISTER(qlinear("QLinearAdd").run(run_add));
OL_REGISTER(qlinear("QLinearMul").run(run_mul));
OL_REGISTER(qlinear("QLinearSigmoid").run(run_sigmoid));
OL_REGISTER(qlinear("QLinearLeakyRelu").run(run_leaky_relu));
OL_REGISTER(qlinear("QLinearConcat").keyed_by_input(1).run(run_concat));
OL_REGISTER(qlinear("QLinearWhere").keyed_by_input(1).run(run_where));
OL_REGISTER(qlinear("QLinearSoftmax").run(run_softmax));
OL_REGISTER(qlinear("LookUp")
                .domain(kInternalDomain)
                .tuned_as("QLinearSigmoid", "com.microsoft")
                .run(run_look_up));

}  // namespace

Tensor add_quantized(const NodeScope& scope, const Quantized& a, const Quantized& b,
                     const Quantization& result, const Rounding8& rounding) {
  const CodeSum how = sum_of(a.quantization.scale, b.quantization, result.scale, rounding);
  return map_pair(scope, a, b, result.type,
                  [&](CodeRun own, CodeRun other, uint8_t* y, int64_t count) {
                    OL_SIMD(scope.isa(), add_code_runs)(own, other, how, y, count);
                  });
}

Tensor all_codes(DType type) {
  Tensor codes(type, {256});
  for (int i = 0; i < 256; ++i) codes.raw<uint8_t>()[i] = i;
  return codes;
}

Tensor look_up(const NodeScope& scope, const Tensor& x, const Tensor& table) {
  OL_CHECK(table.size() == 256 && kQuantizedBytes.contains(table.dtype()),
           "the table must hold 256 bytes");
  Tensor y(table.dtype(), x.shape());
  scope.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(scope.isa(), look_up_codes)(x.raw<uint8_t>() + begin, table.raw<uint8_t>(),
                                        y.raw<uint8_t>() + begin, end - begin);
  });
  return y;
}

}  // namespace onnx_light
