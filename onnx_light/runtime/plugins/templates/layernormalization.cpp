// LayerNormalization, as an onnx-light plug-in.
#include <cmath>
#include <onnx_light/plugin.hpp>

struct MyLayerNormalization {
  // Statistics in another type than FLOAT are left to the built-in kernel.
  static bool accepts(const ol::Node& node) { return node.get_int("stash_type", 1) == ol::Float; }

  // Once for each node. ONNX's defaults are yours to fill in.
  explicit MyLayerNormalization(const ol::Node& node)
      : axis(node.get_int("axis", -1)), epsilon(node.get_float("epsilon", 1e-5f)) {}

  void run(ol::Run& run) const {
    const ol::Tensor input = run.input(0), scale = run.input(1), bias = run.input(2);
    const ol::ShapeView shape = input.shape();
    const int64_t at = input.axis(axis);
    const int64_t rows = ol::product(shape.first(at)), width = ol::product(shape.subspan(at));
    const Operand scales(scale, shape, width), biases(bias, shape, width);
    const float* x = input.data<float>();
    float* y = run.output<float>(0, shape);
    ol::Shape one_a_row(shape.begin(), shape.end());
    std::fill(one_a_row.begin() + at, one_a_row.end(), 1);
    float* means = run.output_count() > 1 ? run.output<float>(1, one_a_row) : nullptr;
    float* inverses = run.output_count() > 2 ? run.output<float>(2, one_a_row) : nullptr;

    const int64_t rows_per_task = run.parameter(0) / std::max<int64_t>(width, 1);
    run.parallel_for(rows, rows_per_task, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t first = row * width;
        // Two passes, since the mean of squares less the squared mean would cancel.
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < width; ++i) sum += x[first + i];
        const double mean = sum / width;
        for (int64_t i = 0; i < width; ++i)
          squares += (x[first + i] - mean) * (x[first + i] - mean);
        const double inverse = 1 / std::sqrt(squares / width + epsilon);
        for (int64_t i = 0; i < width; ++i) {
          y[first + i] =
              (x[first + i] - mean) * inverse * scales.at(first, i) + biases.at(first, i);
        }
        if (means) means[row] = mean;
        if (inverses) inverses[row] = inverse;
      }
    });
  }

  // The scale or the bias: usually one row, but any shape that broadcasts is allowed.
  struct Operand {
    Operand(const ol::Tensor& tensor, ol::ShapeView whole, int64_t width) : whole(whole) {
      if (!tensor.has_data()) return;
      data = tensor.data<float>(), shape = tensor.shape();
      ol::check(std::ranges::equal(ol::broadcast(whole, shape), whole), "an input is too large");
      is_row = tensor.size() == width && std::ranges::equal(shape, whole.last(shape.size()));
    }
    float at(int64_t first, int64_t i) const {
      return !data ? 0 : data[is_row ? i : ol::source_index(first + i, whole, shape)];
    }
    ol::ShapeView whole, shape;
    const float* data = nullptr;
    bool is_row = false;
  };

  int64_t axis;
  float epsilon;
};

// A parameter is {name, default, minimum, maximum}; --parameter and `kernel --tune` sweep it.
OL_KERNEL(MyLayerNormalization, .op_type = "LayerNormalization", .implementation = "mine",
          .types = {ol::Float}, .parameters = {{"elements_per_task", 16384, 64, 1 << 30}});
