// CDist, of com.microsoft: how scikit-learn's neighbour models can be exported.
#include "simd/vec.h"

namespace onnx_light {

// From one point to each of `count`. Summed from differences, which do not cancel for near points.
OL_SIMD_DECLARE(template <class T> void squared_distances(const T* point, const T* others,
                                                          int64_t count, int64_t width, T* y));

template <class T>
void OL_ISA::squared_distances(const T* point, const T* others, int64_t count, int64_t width,
                               T* y) {
  const int64_t whole = width / kLanes<T> * kLanes<T>, rest = width - whole;
  const Vec<T> tail = load_partial(point + whole, rest);
  for (int64_t i = 0; i < count; ++i, others += width) {
    Vec<T> sum = {};
    for (int64_t f = 0; f < whole; f += kLanes<T>) {
      const Vec<T> apart = load(point + f) - load(others + f);
      sum += apart * apart;
    }
    const Vec<T> apart = rest ? tail - load_partial(others + whole, rest) : Vec<T>{};
    y[i] = reduce_add(sum + apart * apart);
  }
}
template void OL_ISA::squared_distances(const float*, const float*, int64_t, int64_t, float*);
template void OL_ISA::squared_distances(const double*, const double*, int64_t, int64_t, double*);

}  // namespace onnx_light

#if OL_ONCE
#include "core/kernel.h"

namespace onnx_light {
namespace {

void run_distances(Context& ctx) {
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  OL_CHECK(a.rank() == 2 && b.rank() == 2 && a.dim(1) == b.dim(1),
           "the inputs must be matrices of one width, not ", a.shape(), " and ", b.shape());
  const bool takes_root = ctx.node().get_choice("metric", {"sqeuclidean", "euclidean"});
  const int64_t count = b.dim(0), width = a.dim(1);
  Tensor& y = ctx.output(0, a.dtype(), {a.dim(0), count});
  dispatch<float, double>(a.dtype(), [&]<class T>() {
    const T *points = a.data<T>(), *others = b.data<T>();
    ctx.parallel_for(a.dim(0), b.size(), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        T* own = y.data<T>() + row * count;
        OL_SIMD(ctx.isa(), squared_distances<T>)(points + row * width, others, count, width, own);
        for (int64_t i = 0; takes_root && i < count; ++i) own[i] = __builtin_sqrt(own[i]);
      }
    });
  });
}

OL_REGISTER(KernelDef("CDist", 1)
                .domain("com.microsoft")
                .types(DType::Float | DType::Double)
                .parallel(262144)
                .run(run_distances));

}  // namespace
}  // namespace onnx_light
#endif
