// Softmax, as an onnx-light plug-in.
#include <cmath>
#include <onnx_light/plugin.hpp>

struct MySoftmax {
  // Once for each node. ONNX's defaults are yours to fill in.
  explicit MySoftmax(const ol::Node& node)
      : flattens(node.opset() < 13), axis(node.get_int("axis", flattens ? 1 : -1)) {}

  void run(ol::Run& run) const {
    const ol::Tensor input = run.input(0);
    const ol::ShapeView shape = input.shape();
    const float* x = input.data<float>();
    float* y = run.output<float>(0, shape);
    if (input.size() == 0) return;
    // Each set has `length` values, which lie `stride` apart.
    const int64_t at = input.axis(axis), after = ol::product(shape.subspan(at + 1));
    const int64_t length = shape[at] * (flattens ? after : 1), stride = flattens ? 1 : after;
    const int64_t sets_per_task = run.parameter(0) / length;
    run.parallel_for(input.size() / length, sets_per_task, [&](int64_t begin, int64_t end) {
      for (int64_t set = begin; set < end; ++set) {
        const int64_t first = set / stride * length * stride + set % stride;
        normalize(x + first, y + first, length, stride);
      }
    });
  }

  static void normalize(const float* x, float* y, int64_t length, int64_t stride) {
    // Less the largest value, no power can overflow.
    float largest = x[0];
    for (int64_t i = 1; i < length; ++i) largest = std::max(largest, x[i * stride]);
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      y[i * stride] = std::exp(x[i * stride] - largest);
      sum += y[i * stride];
    }
    for (int64_t i = 0; i < length; ++i) y[i * stride] /= static_cast<float>(sum);
  }

  bool flattens;  // Before opset 13, a set is all that lies from the axis on.
  int64_t axis;
};

// A parameter is {name, default, minimum, maximum}; --parameter and `kernel --tune` sweep it.
OL_KERNEL(MySoftmax, .op_type = "Softmax", .implementation = "mine", .types = {ol::Float},
          .parameters = {{"elements_per_task", 16384, 64, 1 << 30}});
