// From the sums of a product of bytes to its result.
#include "kernels/quantization/code_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kVectors = kBytePanel / kWords;

// Of a panel's columns.
struct ColumnScaling {
  Floats scales[kVectors] = {}, biases[kVectors] = {};

  ColumnScaling(const ByteResult& r, const Block& block) {
    const float row_scale = r.row_scales ? r.row_scales[block.row] : r.row_scale;
    for (int64_t v = 0, j = block.column; v * kWords < block.columns; ++v, j += kWords) {
      const int64_t left = block.columns - v * kWords;
      scales[v] = row_scale * load_at_most(r.column_scales + j, left) / r.divisor;
      if (r.real_bias) biases[v] = load_at_most(r.real_bias + j, left) / r.divisor;
    }
  }
};

// Calls body(row, vector, count...), without the count unless the vector is cut short.
template <class Body>
OL_INLINE void for_each_vector_of(const Block& block, Body body) {
  const int64_t rows = block.rows, columns = block.columns;
  if (columns == kBytePanel) {
    for (int64_t i = 0; i < rows; ++i) {
      OL_UNROLL for (int v = 0; v < kVectors; ++v) body(i, v);
    }
    return;
  }
  for (int64_t v = 0, left = columns; left > 0; ++v, left -= kWords) {
    for (int64_t i = 0; i < rows; ++i) left >= kWords ? body(i, v) : body(i, v, left);
  }
}

void finish_reals(const ByteResult& r, const Block& block, int32_t* sums) {
  const int64_t stride = r.stride, corner = block.row * stride + block.column;
  float *y = static_cast<float*>(r.data) + corner, *staged = reinterpret_cast<float*>(sums);
  const float* addend = r.addend ? static_cast<const float*>(r.addend) + corner : nullptr;
  const ColumnScaling s(r, block);
  const auto real = [=](int64_t i, int64_t v) {
    return settled(to_floats(load(sums + i * kBytePanel + v * kWords)) * s.scales[v]) + s.biases[v];
  };
  const auto put = [=](int64_t i, int64_t v, Floats value, auto... some) {
    if (addend) value += load_floats(addend + i * stride + v * kWords, some...);
    store_floats(y + i * stride + v * kWords, value, some...);
  };
  if (!r.activation) {
    return for_each_vector_of(
        block, [&](int64_t i, int64_t v, auto... some) { put(i, v, real(i, v), some...); });
  }
  for_each_vector_of(block, [&](int64_t i, int64_t v, auto...) {
    store(staged + i * kBytePanel + v * kWords, real(i, v));
  });
  const bool is_whole = block.columns == kBytePanel;
  for (int64_t i = 0; i < (is_whole ? 1 : block.rows); ++i) {
    activate(*r.activation, staged + i * kBytePanel,
             is_whole ? block.rows * kBytePanel : block.columns);
  }
  for_each_vector_of(block, [&](int64_t i, int64_t v, auto... some) {
    put(i, v, load(staged + i * kBytePanel + v * kWords), some...);
  });
}

// Four vectors make one of bytes: they are one row, or two rows of two.
template <int Vectors, bool Adds>
void finish_codes(const ByteResult& r, const Block& block, const int32_t* sums) {
  const int64_t stride = r.stride, rows = block.rows, columns = block.columns;
  const int64_t corner = block.row * stride + block.column;
  uint8_t* y = static_cast<uint8_t*>(r.data) + corner;
  const uint8_t* addend = Adds ? static_cast<const uint8_t*>(r.addend) + corner : nullptr;
  const ColumnScaling given(r, block), s = given;
  const Rounding8 own = r.rounding;
  const CodeSum sum = r.sum;
  const CodePacker pack(Adds ? sum.rounding : own);
  for (int64_t i = 0; i < rows; i += 4 / Vectors) {
    const int64_t next = at_most(i + 1, rows - 1);
    Floats values[4];
    OL_UNROLL for (int at = 0; at < 4; ++at) {
      const int64_t row = at < Vectors ? i : next, v = at % Vectors, j = v * kWords;
      values[at] = fma(to_floats(load(sums + row * kBytePanel + j)), s.scales[v], s.biases[v]);
      if constexpr (Adds) {
        const Ints other = load_codes_at_most(addend + row * stride + j, sum.flip, columns - j);
        values[at] = add_codes(whole_steps(values[at], own), other, sum);
      }
    }
    const Vec<uint8_t> codes = pack(values);
    if constexpr (Vectors == 4) {
      store_codes_at_most(y + i * stride, codes, columns);
    } else {
      store_codes_at_most(y + i * stride, low_half(codes), columns);
      store_codes_at_most(y + next * stride, high_half(codes), columns);
    }
  }
}

}  // namespace

void finish_sums(const ByteResult& r, const Block& block, int32_t* sums) {
  const int64_t rows = block.rows, columns = block.columns, stride = r.stride;
  if (r.row_scales && rows > 1) {
    for (int64_t i = 0; i < rows; ++i) {
      finish_sums(r, {block.row + i, 1, block.column, columns}, sums + i * kBytePanel);
    }
  } else if (r.type == DType::Float) {
    finish_reals(r, block, sums);
  } else if (r.type == DType::Int32) {
    int32_t* y = static_cast<int32_t*>(r.data) + block.row * stride + block.column;
    for_each_vector_of(block, [=](int64_t i, int64_t v, auto... some) {
      store_some(y + i * stride + v * kWords, load(sums + i * kBytePanel + v * kWords), some...);
    });
  } else if (columns > 2 * kWords) {
    (r.addend ? finish_codes<kVectors, true> : finish_codes<kVectors, false>)(r, block, sums);
  } else {
    (r.addend ? finish_codes<2, true> : finish_codes<2, false>)(r, block, sums);
  }
}

}  // namespace onnx_light::OL_ISA
