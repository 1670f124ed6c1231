#include "kernels/normalization/standardize.h"

#include "kernels/normalization/standardize_loops.h"
#include "kernels/reduction/reduced_sets.h"

namespace onnx_light {
namespace {

// Long contiguous runs are measured where they are. The others are gathered into blocks first.
template <class T>
Moments moments_of_set(const T* x, const ReducedSets& sets, int64_t set, Isa isa) {
  constexpr int64_t kBlock = 512, kLongRun = 64;
  const auto moments = standardize_loops<T>(isa).moments;
  Moments total;
  T block[kBlock];
  int64_t held = 0;
  sets.for_each_run(set, [&](int64_t offset, int64_t step, int64_t count) {
    if (step == 1 && count >= kLongRun) return total.merge(moments(x + offset, count));
    for (; count > 0; --count, offset += step) {
      block[held++] = x[offset];
      if (held == kBlock) total.merge(moments(block, kBlock)), held = 0;
    }
  });
  if (held > 0) total.merge(moments(block, held));
  return total;
}

}  // namespace

Statistics measure_statistics(const NodeScope& scope, const Tensor& x, const Shape& axes) {
  const ReducedSets sets(x.shape(), axes);
  Statistics result = {Tensor(x.dtype(), sets.kept_shape()), Tensor(x.dtype(), sets.kept_shape())};
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    scope.parallel_for(sets.count(), sets.set_size(), [&](int64_t begin, int64_t end) {
      for (int64_t set = begin; set < end; ++set) {
        const Moments moments = moments_of_set(x.raw<T>(), sets, set, scope.isa());
        result.mean.raw<T>()[set] = moments.count ? moments.mean : __builtin_nan("");
        result.variance.raw<T>()[set] = moments.variance();
      }
    });
  });
  return result;
}

void rescale(const NodeScope& scope, const Tensor& x, const Rescaling& by, const Shape& shape,
             Tensor& y) {
  if (x.size() == 0) return;
  const StridedLoop loop(x.shape(), {broadcast_strides(shape, x.shape())});
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const StandardizeLoops<T> loops = standardize_loops<T>(scope.isa());
    const T *mean = by.mean.data<T>(), *factor = by.factor.data<T>(), *offset = by.offset.data<T>();
    const bool is_uniform = loop.step(0) == 0;
    const auto run = [&](int64_t position, const int64_t* offsets, int64_t count) {
      const T* in = x.raw<T>() + position;
      T* out = y.raw<T>() + position;
      const int64_t i = offsets[0];
      is_uniform ? loops.rescale(in, out, count, mean[i], factor[i], offset[i])
                 : loops.rescale_each(in, out, count, mean + i, factor + i, offset + i);
    };
    scope.parallel_for(x.size(),
                       [&](int64_t begin, int64_t end) { loop.for_each_run(begin, end, run); });
  });
}

}  // namespace onnx_light
