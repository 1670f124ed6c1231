// Relu, as an onnx-light plug-in.
#include <onnx_light/plugin.hpp>

struct MyRelu {
  void run(ol::Run& run) const {
    const ol::Tensor input = run.input(0);
    const float* x = input.data<float>();
    float* y = run.output<float>(0, input.shape());
    run.parallel_for(input.size(), run.parameter(0), [&](int64_t begin, int64_t end) {
      // Written this way round, NaN stays NaN.
      for (int64_t i = begin; i < end; ++i) y[i] = x[i] < 0 ? 0 : x[i];
    });
  }
};

// A parameter is {name, default, minimum, maximum}; --parameter and `kernel --tune` sweep it.
OL_KERNEL(MyRelu, .op_type = "Relu", .implementation = "mine", .types = {ol::Float},
          .parameters = {{"elements_per_task", 65536, 64, 1 << 30}});
