#include "kernels/quantization/block_loops.h"

#include "kernels/quantization/byte_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kPanel = 2 * kWords;
constexpr int kMostRows = kVectorBytes == 64 ? 8 : 4;
// One row waits for memory, and the hardware's own prefetching stops at each page.
constexpr int kPrefetchWords = 1024;

template <class Body>
OL_INLINE void dispatch_bits(int bits, Body body) {
  bits == 4   ? body.template operator()<4>()
  : bits == 8 ? body.template operator()<8>()
              : body.template operator()<2>();
}

OL_INLINE Floats load_parameters(BlockParameters from, int64_t index) {
  if (from.type == DType::Float) return load(reinterpret_cast<const float*>(from.data) + index);
  return from.type == DType::BFloat16
             ? load_floats(reinterpret_cast<const BFloat16*>(from.data) + index)
             : load_floats(reinterpret_cast<const Float16*>(from.data) + index);
}

void store_tile(const BlockMatrix& b, const BlockRows& rows, int64_t row, int count, int64_t panel,
                const Floats (*totals)[2]) {
  for (int v = 0; v < 2; ++v) {
    const int64_t column = panel * kPanel + v * kWords, left = b.n - column;
    if (left <= 0) return;
    const Floats bias = !rows.bias       ? Floats{}
                        : left >= kWords ? load(rows.bias + column)
                                         : load_partial(rows.bias + column, left);
    float* y = rows.y + row * b.n + column;
    for (int i = 0; i < count; ++i, y += b.n) store_partial(y, totals[i][v] + bias, left);
  }
}

// Narrow keeps its sums in 16 bits, which hold those of 32 codes of four bits.
enum class Method { Dot, Narrow, Widening };

template <Method How>
OL_INLINE Ints accumulate(Ints sum, Ints weights, Ints a) {
  if constexpr (How == Method::Dot) return dot_quads(sum, weights, a);
  if constexpr (How == Method::Widening) return dot_quads_widening(sum, weights, a);
#if defined(__AVX512F__) || (defined(__AVX2__) && OL_VECTOR_BYTES == 32)
  Ints product;  // In one piece, or GCC spills the sums.
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
               : "+v"(sum), "=&v"(product)
               : "v"(weights), "v"(a));
#endif
  return sum;
}

template <int Bits, Method How, int Rows>
[[gnu::noinline]] void multiply_codes(const BlockMatrix& b, const BlockRows& rows, int64_t row,
                                      int64_t panel) {
  constexpr int kFields = 8 / Bits;
  constexpr int32_t kMask = static_cast<int32_t>(0x01010101u * ((1u << Bits) - 1));
  const int64_t words = b.words_per_block(), stride = b.padded_k(), blocks = b.blocks;
  const int64_t at_once = How == Method::Narrow && words > Bits ? Bits : words;
  const uint32_t* weights = b.words + panel * blocks * words * kPanel;
  const int8_t* codes = rows.codes + row * stride;
  const ActivationBlock* about = rows.blocks + row;
  Floats totals[Rows][2] = {};
  for (int64_t block = 0; block < blocks; ++block, about += rows.blocks_apart) {
    const int64_t index = (panel * blocks + block) * kPanel;
    const Floats scales[] = {load_parameters(b.scales, index),
                             load_parameters(b.scales, index + kWords)};
    for (int v = 0; v < 2 && b.shifts.data; ++v) {
      const Floats shift =
          load_parameters(b.shifts, index + v * kWords) * (v ? scales[1] : scales[0]);
      OL_UNROLL for (int i = 0; i < Rows; ++i) totals[i][v] += shift * about[i].sum;
    }
    int64_t done = 0;
    do {
      Ints sums[Rows][2];
      OL_UNROLL for (int i = 0; i < 2 * Rows; ++i) {
        Ints start = How == Method::Narrow ? Ints{} : splat(about[i / 2].offset);
        sums[i / 2][i % 2] = pinned(start);
      }
      int64_t left = at_once;
      do {
        if constexpr (Rows <= 2) {
          __builtin_prefetch(weights + kPrefetchWords);
          if constexpr (kPanel > 16) __builtin_prefetch(weights + kPrefetchWords + 16);
        }
        OL_UNROLL for (int field = 0; field < kFields; ++field) {
          Ints w[2];
          OL_UNROLL for (int v = 0; v < 2; ++v) {
            w[v] = bit_cast<Ints>(load(weights + v * kWords) >> field * Bits) & kMask;
          }
          OL_UNROLL for (int i = 0; i < Rows; ++i) {
            const Ints a = broadcast_word(codes + i * stride + 4 * field);
            OL_UNROLL for (int v = 0; v < 2; ++v) sums[i][v] = accumulate<How>(sums[i][v], w[v], a);
          }
        }
        weights += kPanel, codes += 4 * kFields;
      } while (--left);
      // Many totals stay in memory, and nothing below is loaded early: the sums need the registers.
      if constexpr (Rows > 2) asm volatile("" : : "r"(totals), "r"(scales) : "memory");
      OL_UNROLL for (int i = 0; i < Rows; ++i) {
        OL_UNROLL for (int v = 0; v < 2; ++v) {
          Ints sum = pinned(sums[i][v]);
          if constexpr (How == Method::Narrow) {
            sum = add_neighbours(bit_cast<Shorts>(sum)) + (done ? 0 : about[i].offset);
          }
          totals[i][v] = fma(to_floats(sum), scales[v] * about[i].scale, totals[i][v]);
        }
      }
    } while (How == Method::Narrow && (done += at_once) < words);
  }
  store_tile(b, rows, row, Rows, panel, totals);
}

template <int Bits, Method How>
void multiply_panels(const BlockMatrix& b, const BlockRows& rows, int64_t first, int64_t last) {
  for (int64_t panel = first; panel < last; ++panel) {
    int64_t row = 0;
    for (; row + kMostRows <= rows.count; row += kMostRows) {
      multiply_codes<Bits, How, kMostRows>(b, rows, row, panel);
    }
    for (; row + 2 <= rows.count; row += 2) multiply_codes<Bits, How, 2>(b, rows, row, panel);
    if (row < rows.count) multiply_codes<Bits, How, 1>(b, rows, row, panel);
  }
}

// Code number `index` of each lane, less 2^(Bits - 1). `flipped` has each code's top bit inverted,
// which makes that difference its value in two's complement.
template <int Bits>
OL_INLINE Floats centred_code(Words flipped, int index) {
  return to_floats(bit_cast<Ints>(flipped << (32 - Bits - Bits * index)) >> (32 - Bits));
}

template <int Bits>
OL_INLINE Words flip_codes(Words words) {
  return words ^ (0xffffffffu / ((1u << Bits) - 1) << (Bits - 1));
}

template <int Bits, int Rows>
[[gnu::noinline]] void multiply_reals(const BlockMatrix& b, const BlockRows& rows, int64_t row,
                                      int64_t panel) {
  constexpr int kCodes = 32 / Bits;
  const int64_t words = b.words_per_block(), stride = b.padded_k();
  const uint32_t* weights = b.words + panel * b.blocks * words * kPanel;
  const float* a = rows.reals + row * stride;
  Floats totals[Rows][2] = {};
  for (int64_t block = 0; block < b.blocks; ++block) {
    Floats sums[Rows][2] = {};
    for (int64_t word = 0; word < words; ++word, weights += kPanel, a += kCodes) {
      __builtin_prefetch(weights + kPrefetchWords);
      if constexpr (kPanel > 16) __builtin_prefetch(weights + kPrefetchWords + 16);
      const Words flipped[] = {flip_codes<Bits>(load(weights)),
                               flip_codes<Bits>(load(weights + kWords))};
      OL_UNROLL for (int code = 0; code < kCodes; ++code) {
        OL_UNROLL for (int v = 0; v < 2; ++v) {
          const Floats weight = centred_code<Bits>(flipped[v], code);
          OL_UNROLL for (int i = 0; i < Rows; ++i) {
            sums[i][v] = fma(splat(a[i * stride + code]), weight, sums[i][v]);
          }
        }
      }
    }
    const int64_t index = (panel * b.blocks + block) * kPanel;
    OL_UNROLL for (int i = 0; i < Rows; ++i) {
      Floats partial = {};
      for (int64_t j = -b.block_size; j < 0 && b.shifts.data; j += kWords) {
        partial += load(a + i * stride + j);
      }
      OL_UNROLL for (int v = 0; v < 2; ++v) {
        if (b.shifts.data) {
          sums[i][v] += load_parameters(b.shifts, index + v * kWords) * reduce_add(partial);
        }
        totals[i][v] += sums[i][v] * load_parameters(b.scales, index + v * kWords);
      }
    }
  }
  store_tile(b, rows, row, Rows, panel, totals);
}

// Rows [first, last) of one vector of columns.
template <int Bits>
void dequantize_columns(const BlockMatrix& b, int64_t column, int64_t first, int64_t last,
                        int64_t width, float* target) {
  constexpr int kCodes = 32 / Bits;
  const int64_t panel = column / kPanel, within = column % kPanel;
  const uint32_t* weights = b.words + panel * b.blocks * b.words_per_block() * kPanel + within;
  const int block_bits = __builtin_ctzll(b.block_size);
  for (int64_t k = first; k < last;) {
    const int64_t index = (panel * b.blocks + (k >> block_bits)) * kPanel + within;
    const Floats scale = load_parameters(b.scales, index);
    const Floats shift = b.shifts.data ? load_parameters(b.shifts, index) : Floats{};
    const Words flipped = flip_codes<Bits>(load(weights + k / kCodes * kPanel));
    if (k % kCodes == 0 && k + kCodes <= last) {
      OL_UNROLL for (int code = 0; code < kCodes; ++code) {
        store(target + code * width, (centred_code<Bits>(flipped, code) + shift) * scale);
      }
      k += kCodes, target += kCodes * width;
    } else {
      store(target, (centred_code<Bits>(flipped, k % kCodes) + shift) * scale);
      ++k, target += width;
    }
  }
}

// Puts side by side the four activations that meet the same field of a word's four bytes.
template <int Bits, int... Lanes>
OL_INLINE void group_by_field(int8_t* codes, int64_t count, LaneList<Lanes...>) {
  constexpr int kFields = 8 / Bits, kCodes = 32 / Bits;
  for (int64_t i = 0; i < count && Bits < 8; i += 16) {
    const auto v = load<int8_t, 16>(codes + i);
    store(codes + i,
          __builtin_shufflevector(
              v, v, (Lanes / kCodes * kCodes + Lanes % 4 * kFields + Lanes % kCodes / 4)...));
  }
}

}  // namespace

int64_t block_panel_width() { return kPanel; }

void pack_block_panel(const uint8_t* source, int64_t columns, int64_t words, uint32_t* target) {
  if (columns < kPanel) __builtin_memset(target, 0, words * kPanel * sizeof(uint32_t));
  for (int64_t word = 0; word < words; ++word) {
    for (int64_t j = 0; j < columns; ++j) {
      __builtin_memcpy(target + word * kPanel + j, source + 4 * (j * words + word), 4);
    }
  }
}

void quantize_activations(const BlockMatrix& b, const float* row, int8_t* codes,
                          ActivationBlock* blocks, int64_t apart) {
  const int64_t size = b.block_size, count = b.blocks;
  const int32_t middle = 1 << (b.bits - 1);
  // Two loops, so that neither is one long chain of dependent steps.
  for (int64_t block = 0; block < count; ++block) {
    Ints largest = {};  // As integers, magnitudes keep their order, and NaN is the largest.
    for (int64_t j = 0; j < size; j += kWords) {
      largest = max(largest, bit_cast<Ints>(abs(load(row + block * size + j))));
    }
    blocks[block * apart].scale = bit_cast<float>(reduce_max(largest));
  }
  for (int64_t block = 0; block < count; ++block) {
    const float largest = blocks[block * apart].scale,
                inverse = largest > 1e-36f ? 127 / largest : 0;
    Ints sums = {};
    for (int64_t j = block * size; j < (block + 1) * size; j += kWords) {
      const Ints rounded = round_to_ints(load(row + j) * inverse);
      sums += rounded;
      store(reinterpret_cast<uint8_t*>(codes) + j, low_bytes(rounded));
    }
    const int32_t sum = reduce_add(sums);
    blocks[block * apart] = {largest / 127, largest / 127 * sum, -middle * sum};
  }
  dispatch_bits(b.bits,
                [&]<int Bits>() { group_by_field<Bits>(codes, count * size, CountUp<16>()); });
}

void multiply_block_codes(const BlockMatrix& b, const BlockRows& rows, int64_t first, int64_t last,
                          [[maybe_unused]] bool dot_products) {
  dispatch_bits(b.bits, [&]<int Bits>() {
    if constexpr (kHasDotQuads) {
      if (dot_products) return multiply_panels<Bits, Method::Dot>(b, rows, first, last);
    }
    constexpr Method kHow = kHasBytePairs && Bits < 8 ? Method::Narrow : Method::Widening;
    multiply_panels<Bits, kHow>(b, rows, first, last);
  });
}

void multiply_block_reals(const BlockMatrix& b, const BlockRows& rows, int64_t first,
                          int64_t last) {
  dispatch_bits(b.bits, [&]<int Bits>() {
    for (int64_t panel = first; panel < last; ++panel) {
      int64_t row = 0;
      for (; row + 3 <= rows.count; row += 3) multiply_reals<Bits, 3>(b, rows, row, panel);
      for (; row < rows.count; ++row) multiply_reals<Bits, 1>(b, rows, row, panel);
    }
  });
}

void dequantize_blocks(const BlockMatrix& b, const PanelRequest<float>& request) {
  const auto [row, rows, column, columns] = request.block;
  const int64_t width = request.width;
  for (int64_t j = 0; j < round_up(columns, width); j += kWords) {
    float* target = request.target + j / width * width * rows + j % width;
    if (j >= columns) {
      for (int64_t i = 0; i < rows; ++i) store(target + i * width, Floats{});
      continue;
    }
    dispatch_bits(b.bits, [&]<int Bits>() {
      dequantize_columns<Bits>(b, column + j, row, row + rows, width, target);
    });
  }
}

}  // namespace onnx_light::OL_ISA
