// From the sums of a product of bytes to its result.
#include "kernels/quantization/code_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// Calls body(row, column, scale, count...) for each vector of a block: without the count, unless
// the vector is cut short.
template <class Body>
OL_INLINE void for_each_scaled(const ByteResult& r, const Block& block, Body body) {
  constexpr int kVectors = kBytePanel / kWords;
  const int64_t rows = block.rows, columns = block.columns;
  const auto scale_of = [&](int64_t i, int64_t j) {
    if (!r.column_scales) return Floats{};
    return (r.row_scales ? r.row_scales[block.row + i] : r.row_scale) *
           load_at_most(r.column_scales + block.column + j, columns - j) / r.divisor;
  };
  if (columns == kBytePanel && !r.row_scales) {
    Floats scales[kVectors];
    OL_UNROLL for (int v = 0; v < kVectors; ++v) scales[v] = scale_of(0, v * kWords);
    for (int64_t i = 0; i < rows; ++i) {
      OL_UNROLL for (int v = 0; v < kVectors; ++v) body(i, v * kWords, scales[v]);
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kWords) {
    Floats scale = scale_of(0, j);
    for (int64_t i = 0; i < rows; ++i) {
      if (r.row_scales) scale = scale_of(i, j);
      j + kWords <= columns ? body(i, j, scale) : body(i, j, scale, columns - j);
    }
  }
}

void finish_reals(const ByteResult& r, const Block& block, const float* bias, int32_t* sums) {
  const int64_t stride = r.stride, corner = block.row * stride + block.column;
  float *y = static_cast<float*>(r.data) + corner, *staged = reinterpret_cast<float*>(sums);
  const float* addend = r.addend ? static_cast<const float*>(r.addend) + corner : nullptr;
  const auto real = [&](int64_t i, int64_t j, Floats scale) {
    return settled(to_floats(load(sums + i * kBytePanel + j)) * scale) + load(bias + j);
  };
  const auto put = [=](int64_t i, int64_t j, Floats value, auto... some) {
    if (addend) value += load_floats(addend + i * stride + j, some...);
    store_floats(y + i * stride + j, value, some...);
  };
  if (!r.activation) {
    return for_each_scaled(r, block, [&](int64_t i, int64_t j, Floats scale, auto... some) {
      put(i, j, real(i, j, scale), some...);
    });
  }
  for_each_scaled(r, block, [&](int64_t i, int64_t j, Floats scale, auto...) {
    store(staged + i * kBytePanel + j, real(i, j, scale));
  });
  const bool is_whole = block.columns == kBytePanel;
  for (int64_t i = 0; i < (is_whole ? 1 : block.rows); ++i) {
    activate(*r.activation, staged + i * kBytePanel,
             is_whole ? block.rows * kBytePanel : block.columns);
  }
  for_each_scaled(r, block, [&](int64_t i, int64_t j, Floats, auto... some) {
    put(i, j, load(staged + i * kBytePanel + j), some...);
  });
}

void finish_codes(const ByteResult& r, const Block& block, const float* bias, const int32_t* sums) {
  const int64_t stride = r.stride, corner = block.row * stride + block.column;
  uint8_t* y = static_cast<uint8_t*>(r.data) + corner;
  const Rounding8 rounding = r.rounding;
  const auto steps = [=](int64_t i, int64_t j, Floats scale) {
    return round_steps(fma(to_floats(load(sums + i * kBytePanel + j)), scale, load(bias + j)),
                       rounding);
  };
  if (!r.addend) {
    return for_each_scaled(r, block, [=](int64_t i, int64_t j, Floats scale, auto... some) {
      store_codes(y + i * stride + j, steps(i, j, scale) + rounding.zero_point, some...);
    });
  }
  const uint8_t* addend = static_cast<const uint8_t*>(r.addend) + corner;
  const CodeSum sum = r.sum;
  for_each_scaled(r, block, [=](int64_t i, int64_t j, Floats scale, auto... some) {
    const Ints other = load_codes(addend + i * stride + j, sum.flip, some...);
    store_codes(y + i * stride + j, add_codes(steps(i, j, scale), other, sum), some...);
  });
}

}  // namespace

void finish_sums(const ByteResult& r, const Block& block, int32_t* sums) {
  if (r.type != DType::Int32) {
    alignas(64) float bias[kBytePanel] = {};
    for (int64_t j = 0; r.real_bias && j < block.columns; j += kWords) {
      store(bias + j, load_at_most(r.real_bias + block.column + j, block.columns - j) / r.divisor);
    }
    return r.type == DType::Float ? finish_reals(r, block, bias, sums)
                                  : finish_codes(r, block, bias, sums);
  }
  int32_t* y = static_cast<int32_t*>(r.data) + block.row * r.stride + block.column;
  const int64_t rows = block.rows, columns = block.columns, stride = r.stride;
  for (int64_t i = 0; i < rows; ++i, y += stride, sums += kBytePanel) {
    for (int64_t j = 0; j < columns; j += kWords) store_partial(y + j, load(sums + j), columns - j);
  }
}

}  // namespace onnx_light::OL_ISA
