#include "kernels/convolution/convolve.h"

#include "kernels/convolution/staging.h"

namespace onnx_light {
namespace {

// Elements whose copy takes as long as handing a task over does.
constexpr double kElementsPerTask = 16384;
constexpr int64_t kTasksPerThread = 4;
// Images are staged together up to this size, so that small ones make work enough for all threads.
constexpr int64_t kStagedAtOnce = 1 << 18;

template <class T>
class Convolution {
 public:
  Convolution(const NodeScope& scope, const ConvShapes& shapes,
              FunctionRef<Matrix<T>(int64_t)> weights, const Epilogue<T>& epilogue, T* y)
      : scope_(scope), shapes_(shapes), weights_(weights) {
    common_.m = shapes.filters;
    common_.n = common_.c_stride = shapes.window.output.product();
    common_.k = shapes.channels * shapes.window.kernel.product();
    common_.c = y;
    common_.epilogue = epilogue;
    common_.epilogue.addend_stride = common_.n;
  }

  void run(const T* x) {
    if (common_.k == 0 || shapes_.window.is_pointwise()) {
      common_.b = {x, common_.n};
      return multiply(0, shapes_.batch);
    }
    const Staging staging(shapes_.window);
    const StagedLayout& layout = staging.layout();
    const int64_t planes = shapes_.groups * shapes_.channels, plane_size = layout.plane_size;
    const int64_t at_once =
        std::min(shapes_.batch, ceil_div(kStagedAtOnce, staged_size(layout, planes)));
    Scratch<T> staged(staged_size(layout, at_once * planes));
    const auto pack = [&](const PanelRequest<T>& request) {
      const Block& b = request.block;
      OL_SIMD(scope_.isa(), pack_patches<T>)(
          layout, staged.data() + request.item * shapes_.channels * plane_size,
          {b.row, b.rows, b.column, b.columns, request.width}, request.target);
    };
    const FunctionRef<void(const PanelRequest<T>&)> supply = pack;
    common_.supply_b = &supply;
    const Readable<T> input{x, shapes_.batch * planes * layout.input_size};
    for (int64_t first = 0; first < shapes_.batch; first += at_once) {
      const int64_t images = std::min(at_once, shapes_.batch - first);
      share_out(scope_, images * planes, 1.0 * images * planes * plane_size,
                [&](int64_t begin, int64_t end) {
                  OL_SIMD(scope_.isa(), stage_planes<T>)(layout, input, first * planes + begin,
                                                         end - begin,
                                                         staged.data() + begin * plane_size);
                });
      multiply(first, images);
    }
  }

 private:
  void multiply(int64_t first_image, int64_t images) {
    const auto locate = [&](Product<T>& p) {
      const int64_t group = p.item % shapes_.groups;
      const int64_t offset = (first_image * shapes_.groups + p.item) * p.m * p.n;
      p.a = weights_(group);
      if (!p.supply_b) p.b.data += p.item * p.k * p.n;
      p.c += offset;
      if (p.epilogue.addend) p.epilogue.addend += offset;
      if (p.epilogue.row_bias) p.epilogue.row_bias += group * p.m;
    };
    gemm_batch<T>(scope_, images * shapes_.groups, common_, locate, GemmTuning::of(scope_));
  }

  const NodeScope& scope_;
  const ConvShapes& shapes_;
  FunctionRef<Matrix<T>(int64_t)> weights_;
  Product<T> common_;
};

}  // namespace

ConvShapes::ConvShapes(const Node& node, const Shape& x, const Shape& w)
    : window(Window::sliding(node, spatial_shape(x), spatial_shape(w))),
      batch(x[0]),
      groups(node.get_int("group", 1)),
      channels(w[1]) {
  OL_CHECK(groups >= 1 && w[0] % groups == 0 && x[1] == checked_mul(channels, groups),
           "weights of shape ", w, " in ", groups, " group(s) do not fit an input of shape ", x);
  filters = w[0] / groups;
}

template <class T>
void convolve(const NodeScope& scope, const ConvShapes& shapes, const T* x,
              FunctionRef<Matrix<T>(int64_t)> weights, const Epilogue<T>& epilogue, T* y) {
  if (shapes.result().product() > 0) Convolution<T>(scope, shapes, weights, epilogue, y).run(x);
}

void share_out(const NodeScope& scope, int64_t count, double work,
               FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t most = std::min(count, kTasksPerThread * scope.threads());
  const int64_t tasks = std::min<double>(most, work / kElementsPerTask);
  if (scope.threads() == 1 || tasks < std::max<int64_t>(2, GemmTuning::of(scope).minimum_tasks)) {
    return body(0, count);
  }
  scope.parallel_tasks(
      tasks, [&](int64_t task, int) { body(count * task / tasks, count * (task + 1) / tasks); });
}

#define OL_INSTANTIATE(T)                                               \
  template void convolve(const NodeScope&, const ConvShapes&, const T*, \
                         FunctionRef<Matrix<T>(int64_t)>, const Epilogue<T>&, T*)
OL_INSTANTIATE(float);
OL_INSTANTIATE(double);

}  // namespace onnx_light
