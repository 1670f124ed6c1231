#include "kernels/reduction/lanes.h"

namespace onnx_light {
// Rotates `pairs` pairs: neighbours if interleaved, and otherwise one from each half.
OL_SIMD_DECLARE(void rotate_pairs(const float* x, const float* cosines, const float* sines,
                                  int64_t pairs, bool interleaved, float* y));
}  // namespace onnx_light

namespace onnx_light::OL_ISA {

void rotate_pairs(const float* __restrict x, const float* __restrict cosines,
                  const float* __restrict sines, int64_t pairs, bool interleaved,
                  float* __restrict y) {
  if (interleaved) {
    for (int64_t i = 0; i < pairs; ++i) {
      y[2 * i] = cosines[i] * x[2 * i] - sines[i] * x[2 * i + 1];
      y[2 * i + 1] = sines[i] * x[2 * i] + cosines[i] * x[2 * i + 1];
    }
    return;
  }
  for_each_vector<float>(pairs, [=](int64_t i, auto... some) {
    const Floats real = load_some(x + i, some...), imaginary = load_some(x + pairs + i, some...);
    const Floats cosine = load_some(cosines + i, some...), sine = load_some(sines + i, some...);
    store_some(y + i, cosine * real - sine * imaginary, some...);
    store_some(y + pairs + i, sine * real + cosine * imaginary, some...);
  });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/convert.h"
#include "kernels/attention/rotary.h"

namespace onnx_light {

void rotate(const NodeScope& scope, const Heads& x, const Rotation& r, const Heads& y) {
  const Tensor &cosines = r.cosines, &sines = r.sines;
  OL_CHECK(cosines.shape() == sines.shape() && cosines.dtype() == sines.dtype() &&
               kFloats.contains(cosines.dtype()) && cosines.rank() >= 2,
           "the caches ", cosines.shape(), " and ", sines.shape(),
           " must be float matrices of one shape and type");
  const int64_t pairs = r.pairs, columns = cosines.dim(-1);
  OL_CHECK(pairs >= 0 && pairs <= columns && 2 * pairs <= x.width, "cannot rotate ", pairs,
           " pairs of a head's ", x.width, " values with caches of ", columns, " columns");
  const int64_t positions = cosines.shape().product(0, cosines.rank() - 1);
  const int64_t* rows = r.rows.data<int64_t>();
  for (int64_t i = 0; i < r.rows.size(); ++i) {
    OL_CHECK(rows[i] >= 0 && rows[i] < positions, "position ", rows[i], " is outside the ",
             positions, " rows of the caches");
  }
  if (y.tensor.size() == 0) return;

  const auto loop = OL_SIMD(scope.isa(), rotate_pairs);
  // In the order of the result's memory.
  const bool heads_first = y.tensor.rank() == 4;
  const int64_t inner = heads_first ? x.rows : x.heads, outer = heads_first ? x.heads : x.rows;
  const bool is_float = cosines.dtype() == DType::Float;
  scope.parallel_for(x.batch * outer * inner, x.width, [&](int64_t begin, int64_t end) {
    Scratch<float> widened(is_float ? 0 : 2 * pairs);
    const auto angles = [&](const Tensor& cache, int64_t row, float* memory) {
      if (is_float) return cache.raw<float>() + row * columns;
      convert(cache.dtype(), cache.raw() + row * columns * cache.item_size(), DType::Float, memory,
              pairs, scope.isa());
      return static_cast<const float*>(memory);
    };
    for (int64_t i = begin; i < end;) {
      const int64_t b = i / inner / outer, major = i / inner % outer;
      for (int64_t minor = i % inner; minor < inner && i < end; ++minor, ++i) {
        const int64_t head = heads_first ? major : minor, token = heads_first ? minor : major;
        const int64_t row = rows[b * x.rows + token];
        const float* in = x.at<float>(b, head, token);
        float* out = y.at<float>(b, head, token);
        loop(in, angles(cosines, row, widened.data()), angles(sines, row, widened.data() + pairs),
             pairs, r.interleaved, out);
        std::copy(in + 2 * pairs, in + x.width, out + 2 * pairs);
      }
    }
  });
}

}  // namespace onnx_light
#endif
