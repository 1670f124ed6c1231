// Depthwise convolution of bytes, with the channels last.
#include "kernels/quantization/byte_loops.h"
#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// Of each eight channels, the first four go to one vector of sums and the others to a second.
template <int Rows>
OL_INLINE void convolve_by_pairs(const ByteProduct& p, int64_t row, int64_t channel,
                                 const int32_t* start, int32_t* sums) {
  constexpr CountUp<2 * kWords> shorts;
  const uint8_t* x = static_cast<const uint8_t*>(p.a) + channel;
  const uint32_t* w = p.b.words + channel * p.b.quads;
  const uint8_t* pixels[Rows];
  Ints low[Rows] = {}, high[Rows] = {};
  OL_UNROLL for (int i = 0; i < Rows; ++i) pixels[i] = x + p.rows[row + i];
  for (int64_t pair = 0; pair < p.b.quads; ++pair, w += 2 * kWords) {
    OL_UNROLL for (int i = 0; i < Rows; ++i) {
      const Shorts first = load_as_shorts(pixels[i] + p.offsets[2 * pair]),
                   second = load_as_shorts(pixels[i] + p.offsets[2 * pair + 1]);
      low[i] += multiply_pairs(bit_cast<Ints>(zip<0>(first, second, shorts)), load_words(w));
      high[i] +=
          multiply_pairs(bit_cast<Ints>(zip<1>(first, second, shorts)), load_words(w + kWords));
    }
  }
  OL_UNROLL for (int i = 0; i < Rows; ++i) {
    store(sums + i * kBytePanel, unzip<0>(low[i], high[i]) + load(start));
    store(sums + i * kBytePanel + kWords, unzip<1>(low[i], high[i]) + load(start + kWords));
  }
}

// A vector's worth of channels, four times over. A load does that alone, unlike widening them.
OL_INLINE Ints repeat_channels(const uint8_t* source) {
#if defined(__AVX512F__)
  return bit_cast<Ints>(
      _mm512_maskz_broadcast_i32x4(0xffff, bit_cast<__m128i>(load<uint8_t, 16>(source))));
#else
  int64_t eight;
  __builtin_memcpy(&eight, source, sizeof eight);
  return bit_cast<Ints>(splat(eight));
#endif
}

// Quarter q of the sums has the channels q, q + 4, and so on.
template <int Rows>
OL_INLINE void convolve_by_dots(const ByteProduct& p, int64_t row, int64_t channel,
                                const int32_t* start, int32_t* sums) {
  const uint32_t* w = p.b.words + channel * p.b.quads;
  const uint8_t* pixels[Rows];
  Ints totals[Rows];
  OL_UNROLL for (int i = 0; i < Rows; ++i) {
    pixels[i] = static_cast<const uint8_t*>(p.a) + channel + p.rows[row + i];
    asm("" : "+r"(pixels[i]));
    totals[i] = Ints{};
  }
  const int64_t *offset = p.offsets, *end = offset + p.b.quads;
  do {
    const Ints weights = load_words(w);
    OL_UNROLL for (int i = 0; i < Rows; ++i) {
      totals[i] = dot_quads(totals[i], repeat_channels(pixels[i] + *offset), weights);
    }
  } while (w += kWords, ++offset != end);
  OL_UNROLL for (int i = 0; i < Rows; ++i) {
    store(sums + i * kBytePanel, transpose_fours(totals[i]) + load(start));
  }
}

// Calls convolve<Rows>(row, column) to cover the block. The last rows may be done twice.
template <int Rows, int Columns, class Convolve>
OL_INLINE void cover(const Block& block, Convolve convolve) {
  const int64_t rows = block.rows, columns = block.columns;
  for (int64_t i = 0; i < rows; i += rows < Rows ? 1 : Rows) {
    for (int64_t j = 0; j < columns; j += Columns) {
      rows < Rows ? convolve.template operator()<1>(i, j)
                  : convolve.template operator()<Rows>(at_most(i, rows - Rows), j);
    }
  }
}

}  // namespace

void convolve_depthwise(const ByteProduct& p, const Block& block, const int32_t* start,
                        int32_t* sums) {
  const int64_t row = block.row, column = block.column;
  if (kHasDotQuads && p.method == ByteMethod::DepthwiseDot) {
    return cover<10, kWords>(block, [&]<int Rows>(int64_t i, int64_t j) {
      convolve_by_dots<Rows>(p, row + i, column + j, start + j, sums + i * kBytePanel + j);
    });
  }
  cover<4, 2 * kWords>(block, [&]<int Rows>(int64_t i, int64_t j) {
    convolve_by_pairs<Rows>(p, row + i, column + j, start + j, sums + i * kBytePanel + j);
  });
}

}  // namespace onnx_light::OL_ISA
