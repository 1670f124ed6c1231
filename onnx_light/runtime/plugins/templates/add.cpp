// Add, as an onnx-light plug-in.
#include <onnx_light/plugin.hpp>

struct MyAdd {
  void run(ol::Run& run) const {
    const ol::Tensor left = run.input(0), right = run.input(1);
    const ol::Shape shape = ol::broadcast(left.shape(), right.shape());
    const float *a = left.data<float>(), *b = right.data<float>();
    float* y = run.output<float>(0, shape);
    // Along a row of the output, each input either moves on or repeats one value.
    const int64_t width = shape.empty() ? 1 : shape.back();
    const bool a_moves = left.rank() && left.dim(-1) > 1,
               b_moves = right.rank() && right.dim(-1) > 1;
    run.parallel_for(ol::product(shape), run.parameter(0), [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t count = std::min(end - begin, width - begin % width);
        const float* a_row = a + ol::source_index(begin, shape, left.shape());
        const float* b_row = b + ol::source_index(begin, shape, right.shape());
        for (int64_t i = 0; i < count; ++i) {
          y[begin + i] = (a_moves ? a_row[i] : *a_row) + (b_moves ? b_row[i] : *b_row);
        }
        begin += count;
      }
    });
  }
};

// Before opset 7, Add broadcast by other rules. Those nodes go to the built-in kernel.
// A parameter is {name, default, minimum, maximum}; --parameter and `kernel --tune` sweep it.
OL_KERNEL(MyAdd, .op_type = "Add", .implementation = "mine", .first_opset = 7, .types = {ol::Float},
          .parameters = {{"elements_per_task", 65536, 64, 1 << 30}});
