// MatMul, as an onnx-light plug-in.
#include <onnx_light/plugin.hpp>

struct MyMatMul {
  // Once for each node. If B is a weight, this is the place to lay it out as `run` wants it.
  explicit MyMatMul(const ol::Node& node) {
    if (node.input(1).has_data()) packed = columns_of(node.input(1));
  }

  void run(ol::Run& run) const {
    const ol::Tensor left = run.input(0), right = run.input(1);
    // A vector is a row on the left and a column on the right, and adds no axis to the result.
    const int64_t a_axes = std::min<int64_t>(left.rank(), 2),
                  b_axes = std::min<int64_t>(right.rank(), 2);
    const int64_t m = a_axes == 2 ? left.dim(-2) : 1, n = b_axes == 2 ? right.dim(-1) : 1;
    const int64_t k = left.dim(-1);
    ol::check(k == right.dim(-b_axes), "the inner sizes differ");
    const ol::ShapeView a_batch = left.shape().first(left.rank() - a_axes);
    const ol::ShapeView b_batch = right.shape().first(right.rank() - b_axes);
    const ol::Shape batch = ol::broadcast(a_batch, b_batch);
    ol::Shape shape = batch;
    if (a_axes == 2) shape.push_back(m);
    if (b_axes == 2) shape.push_back(n);

    const std::vector<float> fresh = packed.empty() ? columns_of(right) : std::vector<float>();
    const float *a = left.data<float>(), *b = packed.empty() ? fresh.data() : packed.data();
    float* y = run.output<float>(0, shape);
    run.parallel_for(ol::product(batch) * m, run.parameter(0), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* a_row = a + (ol::source_index(row / m, batch, a_batch) * m + row % m) * k;
        const float* columns = b + ol::source_index(row / m, batch, b_batch) * n * k;
        for (int64_t j = 0; j < n; ++j) y[row * n + j] = dot(a_row, columns + j * k, k);
      }
    });
  }

  // Each matrix transposed, so that a column is contiguous.
  static std::vector<float> columns_of(const ol::Tensor& b) {
    const int64_t n = b.rank() > 1 ? b.dim(-1) : 1, k = b.dim(b.rank() > 1 ? -2 : -1);
    const float* source = b.data<float>();
    std::vector<float> columns(b.size());
    for (int64_t first = 0; first < b.size(); first += k * n) {
      for (int64_t i = 0; i < k; ++i) {
        for (int64_t j = 0; j < n; ++j) columns[first + j * k + i] = source[first + i * n + j];
      }
    }
    return columns;
  }

  static float dot(const float* a, const float* b, int64_t count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)  // Lets the compiler reorder the sum, and so vectorise it.
    for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }

  std::vector<float> packed;
};

// A parameter is {name, default, minimum, maximum}; --parameter and `kernel --tune` sweep it.
OL_KERNEL(MyMatMul, .op_type = "MatMul", .implementation = "mine", .types = {ol::Float},
          .parameters = {{"rows_per_task", 16, 1, 1 << 20}});
