// The matrix product's inner loops for wide integers, which few vector units multiply.
#include "kernels/linalg/gemm_loops.h"

namespace onnx_light {
namespace {

constexpr int64_t kWidth = 8;

void finish(const Epilogue<int64_t>& e, const Block& block, const int64_t* sums,
            int64_t sums_stride, int64_t* c, int64_t c_stride) {
  for (int64_t i = block.row; i < block.row + block.rows; ++i, sums += sums_stride) {
    for (int64_t j = block.column; j < block.column + block.columns; ++j) {
      int64_t value = sums[j - block.column] * e.alpha;
      if (e.addend) value += e.addend[i * e.addend_stride + j] * e.beta;
      if (e.row_bias) value += e.row_bias[i];
      if (e.column_bias) value += e.column_bias[j];
      if (e.clamps) value = value < e.minimum ? e.minimum : value > e.maximum ? e.maximum : value;
      c[i * c_stride + j] = value;
    }
  }
}

void multiply_strip(const Strip<int64_t>& s) {
  for (int64_t column = 0; column < s.columns; column += kWidth) {
    const int64_t* panel = s.b + column / kWidth * s.b_panel;
    const int64_t columns = s.columns - column < kWidth ? s.columns - column : kWidth;
    for (int64_t i = 0; i < s.rows; ++i) {
      int64_t sums[kWidth] = {};
      for (int64_t k = 0; k < s.depth; ++k) {
        const int64_t a = s.a[i * s.a_row + k * s.a_step];
#pragma GCC unroll 8
        for (int64_t j = 0; j < kWidth; ++j) sums[j] += a * panel[k * s.b_step + j];
      }
      finish(s.epilogue, {i, 1, column, columns}, sums, 0, s.c, s.c_stride);
    }
  }
}

void multiply_dots(const Dots<int64_t>& d) {
  for (int64_t j = 0; j < d.many_count; ++j) {
    for (int64_t i = 0; i < d.few_count; ++i) {
      const int64_t *few = d.few + i * d.few_stride, *many = d.many + j * d.many_stride;
      int64_t sum = 0;
      for (int64_t k = 0; k < d.depth; ++k) sum += few[k] * many[k];
      d.sums[i * d.sums_per_few + j * d.sums_per_many] = sum;
    }
  }
}

void pack_panels(const Matrix<int64_t>& b, int64_t depth, int64_t columns, int64_t* target) {
  for (int64_t first = 0; first < columns; first += kWidth) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = first; j < first + kWidth; ++j) {
        *target++ = j < columns ? b.data[k * b.row_stride + j * b.column_stride] : 0;
      }
    }
  }
}

}  // namespace

const GemmLoops<int64_t> kInt64Loops = {kWidth, multiply_strip, multiply_dots, pack_panels, finish};

}  // namespace onnx_light
