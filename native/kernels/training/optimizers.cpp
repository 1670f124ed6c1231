// Adagrad, Adam and Momentum, of ai.onnx.preview.training. Their inputs are the learning rate, the
// step, the tensors, their gradients and then their states; their outputs, the tensors and states.
#include <cmath>
#include <cstring>

#include "core/kernel.h"

namespace onnx_light {
namespace {

constexpr int kBlock = 64;  // A fixed length is what the compiler vectorises at -O2.

// `rule(x, gradient, states...)` changes one element and its states.
template <class T, int States, class Rule>
void update_range(const T* const* inputs, T* const* outputs, int64_t begin, int64_t end,
                  Rule rule) {
  T block[2 + States][kBlock] = {};
  for (; begin < end; begin += kBlock) {
    const size_t bytes = std::min<int64_t>(kBlock, end - begin) * sizeof(T);
    for (int k = 0; k < 2 + States; ++k) std::memcpy(block[k], inputs[k] + begin, bytes);
    for (int i = 0; i < kBlock; ++i) {
      if constexpr (States == 1) rule(block[0][i], block[1][i], block[2][i]);
      if constexpr (States == 2) rule(block[0][i], block[1][i], block[2][i], block[3][i]);
    }
    for (int k = 0; k < 1 + States; ++k)
      std::memcpy(outputs[k] + begin, block[k ? k + 1 : 0], bytes);
  }
}

template <int States, class Rule>
void update_all(Context& ctx, Rule rule) {
  const int count = (ctx.input_count() - 2) / (2 + States);
  OL_CHECK(
      ctx.input_count() == 2 + count * (2 + States) && ctx.output_count() == count * (1 + States),
      ctx.input_count(), " inputs and ", ctx.output_count(), " outputs do not form whole groups");
  for (int i = 0; i < count; ++i) {
    const Tensor& x = ctx.input(2 + i);
    dispatch<float, double>(x.dtype(), [&]<class T>() {
      const T* inputs[2 + States];
      T* outputs[1 + States];
      for (int k = 0; k < 2 + States; ++k) {
        const Tensor& input = ctx.input(2 + k * count + i);
        if (input.shape() != x.shape())
          unsupported("broadcasting ", input.shape(), " with ", x.shape());
        inputs[k] = input.data<T>();
        if (k <= States) outputs[k] = ctx.output(k * count + i, x.dtype(), x.shape()).raw<T>();
      }
      ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
        update_range<T, States>(inputs, outputs, begin, end, rule);
      });
    });
  }
}

void run_adagrad(Context& ctx) {
  const Node& node = ctx.node();
  const float norm = node.get_float("norm_coefficient", 0),
              epsilon = node.get_float("epsilon", 1e-6);
  const double rate =
      ctx.input(0).to_double() / (1 + ctx.input(1).to_double() * node.get_float("decay_factor", 0));
  update_all<1>(ctx, [=]<class T>(T& x, T gradient, T& squares) {
    gradient += norm * x;
    squares += gradient * gradient;
    x -= T(rate) * gradient / (std::sqrt(squares) + epsilon);
  });
}

void run_adam(Context& ctx) {
  const Node& node = ctx.node();
  const float norm = node.get_float("norm_coefficient", 0),
              epsilon = node.get_float("epsilon", 1e-6);
  const float decay = node.get_float("norm_coefficient_post", 0);
  const float alpha = node.get_float("alpha", 0.9), beta = node.get_float("beta", 0.999);
  const double step = ctx.input(1).to_double();
  const double correction =
      step > 0 ? std::sqrt(1 - std::pow(beta, step)) / (1 - std::pow(alpha, step)) : 1;
  const double rate = ctx.input(0).to_double() * correction;
  update_all<2>(ctx, [=]<class T>(T& x, T gradient, T& mean, T& squares) {
    gradient += norm * x;
    mean = alpha * mean + (T{1} - alpha) * gradient;
    squares = beta * squares + (T{1} - beta) * (gradient * gradient);
    x = (T{1} - decay) * (x - T(rate) * (mean / (std::sqrt(squares) + epsilon)));
  });
}

void run_momentum(Context& ctx) {
  const Node& node = ctx.node();
  const float norm = node.get_float("norm_coefficient"), alpha = node.get_float("alpha");
  const float beta = ctx.input(1).to_int() > 0 ? node.get_float("beta") : 1;
  const bool nesterov = node.get_choice("mode", {"standard", "nesterov"});
  const double rate = ctx.input(0).to_double();
  update_all<1>(ctx, [=]<class T>(T& x, T gradient, T& momentum) {
    gradient += norm * x;
    momentum = alpha * momentum + beta * gradient;
    x -= T(rate) * (nesterov ? gradient + alpha * momentum : momentum);
  });
}

KernelDef optimizer(const char* op_type) {
  return KernelDef(op_type, 1)
      .domain("ai.onnx.preview.training")
      .keyed_by_input(2)
      .types(DType::Float | DType::Double)
      .parallel();
}

OL_REGISTER(optimizer("Adagrad").run(run_adagrad));
OL_REGISTER(optimizer("Adam").run(run_adam));
OL_REGISTER(optimizer("Momentum").run(run_momentum));

}  // namespace
}  // namespace onnx_light
