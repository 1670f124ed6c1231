// com.microsoft.DynamicQuantizeLSTM: an LSTM with 8-bit weights. The input is quantised once, and
// the hidden state at each step.
#include <algorithm>

#include "core/strided.h"
#include "kernels/linalg/gemm.h"
#include "kernels/linalg/recurrent_options.h"
#include "kernels/quantization/byte_product.h"
#include "kernels/quantization/codes.h"
#include "kernels/quantization/dot_products.h"

namespace onnx_light {
namespace {

enum Input { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes, kWScale, kRScale = 10 };

// A scale or a zero point for each direction, or for each of its gates.
Tensor per_gate(const NodeScope& scope, const Tensor& given, const Shape& weights, DType type) {
  const Shape shape{weights[0], weights[2]};
  OL_CHECK(given.shape() == shape || given.shape() == Shape{shape[0]},
           "a scale or a zero point must have the shape ", shape, " or ", Shape{shape[0]}, ", not ",
           given.shape());
  const Shape two = given.rank() == 1 ? Shape{shape[0], 1} : shape;
  return broadcast_to(scope, scope.cast(given, type).reshaped(two), shape);
}

// W or R: directions by k by gates.
struct GateWeights {
  GateWeights() = default;
  GateWeights(const NodeScope& scope, const Tensor& codes, const Tensor& scale, const Tensor& zero,
              bool dot_products)
      : shape(codes.shape()) {
    OL_CHECK(codes.rank() == 3, "W and R must have rank 3, not the shape ", shape);
    OL_CHECK(zero.dtype() == codes.dtype(), "the zero point must be ", codes.dtype());
    scales = per_gate(scope, scale, shape, DType::Float);
    packed = ByteWeights::from_rows(scope, codes, per_gate(scope, zero, shape, DType::Int32),
                                    dot_products);
  }

  // x times one direction's matrix, plus `bias` and `addend`, which may be null.
  Tensor multiply(const Context& ctx, const Tensor& x, int64_t direction, const float* bias,
                  const float* addend) const {
    const Quantization found = Quantization::covering(ctx, x);
    Tensor y(DType::Float, {x.dim(0), shape[2]});
    multiply_bytes(
        ctx,
        {found.quantize(ctx, x), multiples(x.dim(0), shape[1]), multiples(1, 0), found.zero_point},
        packed,
        {.type = DType::Float,
         .data = y.raw(),
         .stride = shape[2],
         .row_scale = found.scale,
         .column_scales = scales.data<float>(),
         .real_bias = bias,
         .addend = addend},
        1, [=](int64_t) { return ByteItem{.matrix = direction}; });
    return y;
  }

  Shape shape;
  Tensor scales;
  ByteWeights packed;
};

Node as_lstm(Node node) {
  node.op_type = "LSTM";
  return node;
}

const float* optional(const Context& ctx, Input input, const Shape& shape) {
  const Tensor* tensor = ctx.optional_input(input);
  OL_CHECK(!tensor || tensor->shape() == shape, "input ", static_cast<int>(input),
           " must have the shape ", shape, ", not ", tensor->shape());
  return tensor ? tensor->data<float>() : nullptr;
}

Shape lengths_of(const Context& ctx, int64_t steps, int64_t batch) {
  if (!ctx.has_input(kLengths)) return Shape::filled(batch, steps);
  const Shape lengths = ctx.input(kLengths).to_ints();
  OL_CHECK(lengths.size() == batch, "sequence_lens must have ", batch, " values");
  for (int64_t length : lengths) {
    OL_CHECK(length >= 0 && length <= steps, "the sequence length ", length, " is outside [0, ",
             steps, "]");
  }
  return lengths;
}

class DynamicQuantizeLSTM : public Kernel {
 public:
  explicit DynamicQuantizeLSTM(Setup& setup)
      : options_(as_lstm(setup.node())),
        dot_products_(has_dot_products(setup.isa())),
        w_(constant_weights(setup, kW, kWScale)),
        r_(constant_weights(setup, kR, kRScale)) {}

  void run(Context& ctx) const override {
    const GateWeights w = weights(ctx, w_, kW, kWScale), r = weights(ctx, r_, kR, kRScale);
    const Tensor& x = ctx.input(kX);
    const int64_t directions = options_.directions, hidden = r.shape[1], width = 4 * hidden;
    OL_CHECK(x.rank() == 3 && w.shape == Shape({directions, x.dim(2), width}) &&
                 r.shape == Shape({directions, hidden, width}) &&
                 (options_.hidden_size < 0 || options_.hidden_size == hidden),
             "X of shape ", x.shape(), ", W of ", w.shape, " and R of ", r.shape,
             " do not fit each other, the direction and hidden_size");
    const int64_t batch = x.dim(1);
    const Shape state{directions, batch, hidden}, lengths = lengths_of(ctx, x.dim(0), batch);
    const auto initial = [&](Input input) {
      return optional(ctx, input, state) ? ctx.input(input).clone()
                                         : Tensor::zeros(DType::Float, state);
    };
    Tensor outputs[] = {Tensor::zeros(DType::Float, {x.dim(0), directions, batch, hidden}),
                        initial(kInitialH), initial(kInitialC)};
    for (int64_t d = 0; d < directions && state.product() > 0; ++d) {
      run_direction(ctx, w, r, d, lengths, outputs);
    }
    for (int i = 0; i < 3; ++i) {
      if (ctx.has_output(i)) ctx.set_output(i, outputs[i]);
    }
  }

 private:
  GateWeights constant_weights(Setup& setup, int codes, int scale) const {
    if (!setup.constant(codes) || !setup.constant(scale) || !setup.constant(scale + 1)) return {};
    const GateWeights result(setup, *setup.constant(codes), *setup.constant(scale),
                             *setup.constant(scale + 1), dot_products_);
    setup.drop_constant(codes);
    return result;
  }

  GateWeights weights(const Context& ctx, const GateWeights& constant, int codes, int scale) const {
    if (constant.packed.defined()) return constant;
    return {ctx, ctx.input(codes), ctx.input(scale), ctx.input(scale + 1), dot_products_};
  }

  void run_direction(Context& ctx, const GateWeights& w, const GateWeights& r, int64_t d,
                     const Shape& lengths, Tensor* outputs) const {
    const int64_t directions = options_.directions, hidden = r.shape[1], width = 4 * hidden;
    const int64_t batch = lengths.size(), steps = *std::max_element(lengths.begin(), lengths.end());
    const float *bias = optional(ctx, kBias, {directions, 2 * width}),
                *peepholes = optional(ctx, kPeepholes, {directions, 3 * hidden});
    const Tensor projected = w.multiply(ctx, ctx.input(kX).view(0, {steps * batch, w.shape[1]}), d,
                                        bias ? bias + 2 * d * width : nullptr, nullptr);
    Cell cell = options_.cells[d];
    cell.hidden = hidden;
    float *h = outputs[1].raw<float>() + d * batch * hidden,
          *c = outputs[2].raw<float>() + d * batch * hidden;
    // A sequence that has ended must not widen the range of the others' states.
    Tensor live = Tensor::borrow(DType::Float, {batch, hidden}, h).clone();
    Scratch<float> from_input(batch * width);
    for (int64_t step = 0; step < steps; ++step) {
      const auto time = [&](int64_t b) {
        return options_.runs_backwards(d) && step < lengths[b] ? lengths[b] - 1 - step : step;
      };
      for (int64_t b = 0; b < batch; ++b) {
        std::copy_n(projected.raw<float>() + (time(b) * batch + b) * width, width,
                    &from_input[b * width]);
      }
      Tensor gates =
          r.multiply(ctx, live, d, bias ? bias + (2 * d + 1) * width : nullptr, from_input.data());
      for (int64_t b = 0; b < batch; ++b) {
        float* state = live.raw<float>() + b * hidden;
        if (step >= lengths[b]) {
          std::fill_n(state, hidden, 0);
          continue;
        }
        OL_SIMD(ctx.isa(), cell_loops<float>)().lstm(
            cell, gates.raw<float>() + b * width, peepholes ? peepholes + 3 * d * hidden : nullptr,
            c + b * hidden, state);
        std::copy_n(state, hidden, h + b * hidden);
        std::copy_n(state, hidden,
                    outputs[0].raw<float>() + ((time(b) * directions + d) * batch + b) * hidden);
      }
    }
    for (int64_t b = 0; b < batch; ++b) {
      if (lengths[b] > 0) continue;
      std::fill_n(h + b * hidden, hidden, 0), std::fill_n(c + b * hidden, hidden, 0);
    }
  }

  RecurrentOptions options_;
  bool dot_products_;
  GateWeights w_, r_;
};

OL_REGISTER(with_gemm_tuning(KernelDef("DynamicQuantizeLSTM", 1))
                .domain("com.microsoft")
                .types(DType::Float)
                .create<DynamicQuantizeLSTM>());

}  // namespace
}  // namespace onnx_light
