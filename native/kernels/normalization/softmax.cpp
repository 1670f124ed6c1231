// Softmax and LogSoftmax, and the loops that ReduceLogSumExp shares with them.
#include "kernels/normalization/softmax.h"

#include "core/kernel.h"
#include "kernels/normalization/softmax_loops.h"

namespace onnx_light {
namespace {

void double_line(Exponentials kind, const double* x, int64_t length, int64_t stride, double* y) {
  const int64_t end = length * stride;
  double peak = x[0], rest = 0, ties = -1;  // The sum of the exponentials is 1 + ties + rest.
  for (int64_t i = 0; i < end; i += stride) peak = x[i] > peak || x[i] != x[i] ? x[i] : peak;
  for (int64_t i = 0; i < end; i += stride) {
    const double e = __builtin_exp(x[i] - peak);
    (x[i] - peak == 0 ? ties : rest) += e;
    if (kind == Exponentials::Softmax) y[i] = e;
  }
  if (kind == Exponentials::Softmax) {
    for (int64_t i = 0; i < end; i += stride) y[i] /= 1 + ties + rest;
    return;
  }
  const double log_sum = __builtin_log1p(ties + rest);
  if (kind == Exponentials::LogSoftmax) {
    for (int64_t i = 0; i < end; i += stride) y[i] = (x[i] - peak) - log_sum;
  } else {
    *y = __builtin_isfinite(peak) ? peak + log_sum : peak;
  }
}

void normalize_lines(Exponentials kind, const NodeScope& scope, const Tensor& x, AxisSplit split,
                     Tensor& y) {
  if (x.size() == 0) return;
  if (x.dtype() == DType::Double) {
    return scope.parallel_for(split.lines(), split.length, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t at = split.offset_of(line);
        double_line(kind, x.raw<double>() + at, split.length, split.inner, y.raw<double>() + at);
      }
    });
  }
  const float* in = x.data<float>();
  float* out = y.data<float>();
  if (split.inner == 1) {
    return scope.parallel_for(split.outer, split.length, [&](int64_t begin, int64_t end) {
      const int64_t at = begin * split.length;
      OL_SIMD(scope.isa(), exponential_rows)(kind, in + at, end - begin, split.length, out + at);
    });
  }
  const auto columns = OL_SIMD(scope.isa(), exponential_columns);
  split.for_each_tile(scope, [&](const AxisSplit::Tile& tile) {
    columns(kind, in + tile.offset, split.length, split.inner, tile.width, out + tile.offset);
  });
}

template <Isa Target>
constexpr FoldLoops kFloatLogSumExp = {
    [](const void* x, int64_t rows, int64_t length, void* y) {
      const auto loop = OL_SIMD(Target, exponential_rows);
      loop(Exponentials::LogSumExp, static_cast<const float*>(x), rows, length,
           static_cast<float*>(y));
    },
    [](const void* x, int64_t length, int64_t stride, int64_t width, void* y) {
      const auto loop = OL_SIMD(Target, exponential_columns);
      loop(Exponentials::LogSumExp, static_cast<const float*>(x), length, stride, width,
           static_cast<float*>(y));
    }};

constexpr FoldLoops kDoubleLogSumExp = {
    [](const void* x, int64_t rows, int64_t length, void* y) {
      for (int64_t row = 0; row < rows; ++row) {
        double_line(Exponentials::LogSumExp, static_cast<const double*>(x) + row * length, length,
                    1, static_cast<double*>(y) + row);
      }
    },
    [](const void* x, int64_t length, int64_t stride, int64_t width, void* y) {
      for (int64_t column = 0; column < width; ++column) {
        double_line(Exponentials::LogSumExp, static_cast<const double*>(x) + column, length, stride,
                    static_cast<double*>(y) + column);
      }
    }};

template <Exponentials Kind>
KernelDef definition(const char* op_type) {
  return KernelDef(op_type, 1)
      .types(kFloats)
      .widen(kHalves, DType::Float)
      .parallel(16384)
      .run([](Context& ctx) {
        const Tensor& x = ctx.input(0);
        const AxisSplit split = softmax_lines(ctx, x.shape());
        normalize_lines(Kind, ctx, x, split, ctx.output_in_place(0, x.dtype(), x.shape()));
      });
}

OL_REGISTER(definition<Exponentials::Softmax>("Softmax"));
OL_REGISTER(definition<Exponentials::LogSoftmax>("LogSoftmax"));

}  // namespace

void softmax(const NodeScope& scope, const Tensor& x, AxisSplit split, Tensor& y) {
  normalize_lines(Exponentials::Softmax, scope, x, split, y);
}

void log_softmax(const NodeScope& scope, const Tensor& x, AxisSplit split, Tensor& y) {
  normalize_lines(Exponentials::LogSoftmax, scope, x, split, y);
}

AxisSplit softmax_lines(const NodeScope& scope, const Shape& shape) {
  return scope.opset() < 13 ? AxisSplit::from(shape, scope.node().get_int("axis", 1))
                            : AxisSplit::at(shape, scope.node().get_int("axis", -1));
}

FoldLoops log_sum_exp_loops(DType type, Isa isa) {
  if (type == DType::Double) return kDoubleLogSumExp;
  return isa == Isa::Avx512 ? kFloatLogSumExp<Isa::Avx512>
         : isa == Isa::Avx2 ? kFloatLogSumExp<Isa::Avx2>
                            : kFloatLogSumExp<Isa::Baseline>;
}

}  // namespace onnx_light
