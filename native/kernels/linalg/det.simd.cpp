// Det, by elimination with partial pivoting. It works in double, whatever the input's type.
#include "simd/vec.h"

namespace onnx_light {
// The rows of the matrix, which is overwritten, are `stride` apart: n rounded up to kDetPadding.
OL_SIMD_DECLARE(double determinant(double* matrix, int64_t n, int64_t stride));
inline constexpr int64_t kDetPadding = 8;
}  // namespace onnx_light

namespace onnx_light::OL_ISA {
namespace {

// The row, from the diagonal down, with the largest value in this column, or with a NaN.
int64_t find_pivot(const double* matrix, int64_t n, int64_t stride, int64_t column) {
  int64_t best = column;
  double largest = -1;
  for (int64_t i = column; i < n; ++i) {
    const double size = __builtin_fabs(matrix[i * stride + column]);
    if (size != size) return i;
    best = size > largest ? i : best;
    largest = size > largest ? size : largest;
  }
  return best;
}

}  // namespace

double determinant(double* matrix, int64_t n, int64_t stride) {
  constexpr int64_t kStep = kLanes<double>;
  double product = 1;
  int exponent = 0;  // Kept apart, so that only the final result can overflow.
  for (int64_t k = 0; k < n; ++k) {
    double *top = matrix + k * stride, *chosen = matrix + find_pivot(matrix, n, stride, k) * stride;
    const double pivot = chosen[k];
    if (pivot == 0) return product * 0 + 0;
    product *= chosen == top ? pivot : -pivot;
    if (const double size = __builtin_fabs(product); size > 0x1p100 || size < 0x1p-100) {
      int shift;
      product = __builtin_frexp(product, &shift);
      exponent += shift;
    }
    // Whole vectors: the columns before k, which this spoils, are not read again.
    for (int64_t j = k / kStep * kStep; j < n; j += kStep) {
      const Vec<double> displaced = load(top + j);
      store(top + j, load(chosen + j));
      store(chosen + j, displaced);
    }
    for (double* row = top + stride; row < matrix + n * stride; row += stride) {
      const double factor = row[k] / pivot;
      for (int64_t j = (k + 1) / kStep * kStep; j < n; j += kStep) {
        store(row + j, load(row + j) - load(top + j) * factor);
      }
    }
  }
  return exponent ? __builtin_ldexp(product, exponent) : product;
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include <algorithm>

#include "core/kernel.h"

namespace onnx_light {
namespace {

template <class T>
void determinants(Isa isa, const T* x, int64_t n, T* y, int64_t count) {
  const int64_t stride = round_up(n, kDetPadding);
  Tensor memory = Tensor::zeros(DType::Double, {n, stride});
  double* matrix = memory.data<double>();
  for (int64_t item = 0; item < count; ++item) {
    for (int64_t i = 0; i < n; ++i, x += n) std::copy_n(x, n, matrix + i * stride);
    y[item] = OL_SIMD(isa, determinant)(matrix, n, stride);
  }
}

void run_det(Context& ctx) {
  const Tensor& x = ctx.input(0);
  OL_CHECK(x.rank() >= 2 && x.dim(-1) == x.dim(-2), "expected square matrices, not ", x.shape());
  const int64_t n = x.dim(-1);
  Tensor& y = ctx.output(0, x.dtype(), x.shape().slice(0, x.rank() - 2));
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    ctx.parallel_for(y.size(), n * n * n, [&](int64_t begin, int64_t end) {
      determinants(ctx.isa(), x.data<T>() + begin * n * n, n, y.data<T>() + begin, end - begin);
    });
  });
}

OL_REGISTER(
    KernelDef("Det", 11).types(kFloats).widen(kHalves, DType::Float).parallel(16384).run(run_det));

}  // namespace
}  // namespace onnx_light
#endif
