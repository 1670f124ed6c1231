// Local response normalisation, across channels.
#include "kernels/reduction/lanes.h"
#include "simd/math.h"

namespace onnx_light {

// One output channel. Its window is `channels` planes of `size` elements, from `window` on.
template <class T>
struct ResponsePlane {
  const T *x, *window;
  T* y;
  int64_t channels, size;
  T bias, gain, beta;
};

OL_SIMD_DECLARE(void normalize_responses(const ResponsePlane<float>& plane));

}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

// base to the power -beta.
OL_INLINE Floats inverse_power(Floats base, float beta) {
  if (beta == 0.75f) {  // The default, and what the well-known networks use.
    const Floats root = sqrt(base);
    return 1 / (root * sqrt(root));
  }
  if (all((base > 0) & (base < kInfinity))) return exp(-beta * log(base));
  for (int i = 0; i < kLanes<float>; ++i) base[i] = __builtin_powf(base[i], -beta);
  return base;
}

}  // namespace

[[gnu::flatten]] void normalize_responses(const ResponsePlane<float>& given) {
  const ResponsePlane<float> plane = given;  // A copy cannot alias the output.
  for_each_vector<float>(plane.size, [&](int64_t i, auto... count) {
    Floats squares = {};
    for (int64_t channel = 0; channel < plane.channels; ++channel) {
      const Floats v = load_some(plane.window + channel * plane.size + i, count...);
      squares = fma(v, v, squares);
    }
    const Floats factor = inverse_power(plane.bias + plane.gain * squares, plane.beta);
    store_some(plane.y + i, load_some(plane.x + i, count...) * factor, count...);
  });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/kernel.h"

namespace onnx_light {
namespace {

void normalize(Isa isa, const ResponsePlane<float>& plane) {
  OL_SIMD(isa, normalize_responses)(plane);
}

void normalize(Isa, const ResponsePlane<double>& plane) {
  for (int64_t i = 0; i < plane.size; ++i) {
    double squares = 0;
    for (int64_t channel = 0; channel < plane.channels; ++channel) {
      const double value = plane.window[channel * plane.size + i];
      squares += value * value;
    }
    plane.y[i] = plane.x[i] / __builtin_pow(plane.bias + plane.gain * squares, plane.beta);
  }
}

void lrn(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Node& node = ctx.node();
  const int64_t window = node.get_int("size");
  OL_CHECK(window > 0, "size must be positive, not ", window);
  OL_CHECK(x.rank() >= 2, "the input needs a batch and a channel axis, but has shape ", x.shape());
  Tensor& y = ctx.output(0, x.dtype(), x.shape());
  if (x.size() == 0) return;
  const int64_t channels = x.dim(1), size = x.shape().product(2, x.rank());
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const T bias = node.get_float("bias", 1), beta = node.get_float("beta", 0.75f);
    const T gain = T(node.get_float("alpha", 1e-4f)) / window;
    ctx.parallel_for(x.dim(0) * channels, size, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t before = std::min((window - 1) / 2, plane % channels);
        const int64_t after = std::min(window / 2, channels - 1 - plane % channels);
        const T* in = x.raw<T>() + plane * size;
        normalize(ctx.isa(), ResponsePlane<T>{in, in - before * size, y.raw<T>() + plane * size,
                                              before + 1 + after, size, bias, gain, beta});
      }
    });
  });
}

OL_REGISTER(
    KernelDef("LRN", 1).types(kFloats).widen(kHalves, DType::Float).parallel(16384).run(lrn));

}  // namespace
}  // namespace onnx_light
#endif
