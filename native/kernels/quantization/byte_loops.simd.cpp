#include "kernels/quantization/byte_loops.h"

#include "kernels/quantization/byte_tile.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr int kTileRows = 6;
[[maybe_unused]] constexpr Vec<int16_t, 16> kOnes = {1, 1, 1, 1, 1, 1, 1, 1,
                                                     1, 1, 1, 1, 1, 1, 1, 1};
constexpr int kBlockRows = 16384 / (4 * kBytePanel) / kTileRows * kTileRows;
constexpr int64_t kMostQuadsWidened = 16384 / (8 * kBytePanel);

template <ByteMethod How>
OL_INLINE Ints accumulate(Ints sum, Ints a, Ints b) {
  if constexpr (How == ByteMethod::Dot) return dot_quads(sum, a, b);
  if constexpr (How == ByteMethod::Widening) return dot_quads_widening(sum, a, b);
#if defined(__AVX2__) && OL_VECTOR_BYTES == 32
  // The tile needs every register. Left to itself, GCC moves the sums about and reloads B.
  Ints product;
  if constexpr (How == ByteMethod::Pairs) {
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+x"(sum), "=&x"(product)
                 : "x"(a), "x"(b));
  } else {
    asm volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
                 : "+x"(sum), "=&x"(product)
                 : "x"(a), "x"(b), "m"(kOnes));
  }
  return sum;
#else
  if constexpr (How == ByteMethod::Pairs) return settled(sum + multiply_pairs(a, b));
  return settled(sum + add_neighbours(multiply_byte_pairs(a, b)));
#endif
}

template <ByteMethod How, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tile(const ByteTile& t) {
  constexpr int kSize = How == ByteMethod::Pairs ? 2 : 1;
  const char* a[Rows];
  Ints sums[Rows][Vectors];
  OL_UNROLL for (int i = 0; i < Rows; ++i) {
    a[i] = t.a + t.rows[i] * kSize;
    asm("" : "+r"(a[i]));  // One register a row, and one index for all.
    OL_UNROLL for (int v = 0; v < Vectors; ++v) {
      sums[i][v] = load(t.start + i * t.start_stride + v * kWords);
    }
  }
  const uint32_t* b = t.b;
  const char* upcoming = t.upcoming;
  const int64_t step = t.upcoming_step, *offset = t.offsets, *end = offset + t.quads;
  do {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += step;
    OL_UNROLL for (int half = 0; half < kSize; ++half, b += kBytePanel) {
      Ints w[Vectors];
      OL_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = settled(load_words(b + v * kWords));
      OL_UNROLL for (int i = 0; i < Rows; ++i) {
        const Ints x = broadcast_word(a[i] + *offset * kSize + 4 * half);
        OL_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[i][v] = accumulate<How>(sums[i][v], x, w[v]);
        }
      }
    }
  } while (++offset != end);
  int32_t* target = t.sums;
  OL_UNROLL for (int i = 0; i < Rows; ++i) {
    OL_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(target + i * kBytePanel + v * kWords, sums[i][v]);
    }
  }
}

using TileLoop = void (*)(const ByteTile&);

template <ByteMethod How, int Vectors>
TileLoop tile_loop(int64_t rows) {
  if constexpr (How == ByteMethod::Widening) {
    return rows == 1 ? multiply_tile<How, 1, Vectors> : multiply_tile<How, 2, Vectors>;
  } else {
    static constexpr TileLoop kLoops[] = {
        multiply_tile<How, 1, Vectors>, multiply_tile<How, 2, Vectors>,
        multiply_tile<How, 3, Vectors>, multiply_tile<How, 4, Vectors>,
        multiply_tile<How, 5, Vectors>, multiply_tile<How, 6, Vectors>};
    return kLoops[rows - 1];
  }
}

// So that the epilogue finds its lines in the cache.
OL_INLINE void prefetch_result(const ByteResult& r, const Block& block) {
  const int64_t size = r.type == DType::Float || r.type == DType::Int32 ? 4 : 1;
  for (int64_t i = block.row; i < block.row + block.rows; ++i) {
    for (int64_t j = 0; j < block.columns * size; j += 64) {
      const int64_t at = (i * r.stride + block.column) * size + j;
      __builtin_prefetch(static_cast<const char*>(r.data) + at, 1, 2);
      if (r.addend) __builtin_prefetch(static_cast<const char*>(r.addend) + at, 0, 2);
    }
  }
}

// In tiles of nearly equal height.
template <ByteMethod How>
void multiply_rows(ByteTile t, const Block& block, const ByteResult* fetched) {
  const int tiles = ceil_div(block.rows, How == ByteMethod::Widening ? 2 : kTileRows);
  const int height = static_cast<int>(block.rows) / tiles, taller = block.rows - height * tiles;
  t.upcoming_step = at_most(64, 4 * kBytePanel / tiles + 1);
  const auto loop =
      block.columns > 2 * kWords ? tile_loop<How, kBytePanel / kWords> : tile_loop<How, 2>;
  const TileLoop low = loop(height), tall = taller ? loop(height + 1) : low;
  for (int64_t i = 0, row = block.row; i < tiles; ++i) {
    const int64_t rows = height + (i < taller);
    if (fetched) prefetch_result(*fetched, {row, rows, block.column, block.columns});
    row += rows;
    (i < taller ? tall : low)(t);
    t.rows += rows, t.sums += rows * kBytePanel, t.start += rows * t.start_stride;
    t.upcoming += t.upcoming_step * t.quads;
  }
}

void widen_weights(const uint32_t* b, int64_t quads, uint32_t* target) {
  for (int64_t q = 0; q < quads; ++q, b += kBytePanel, target += 2 * kBytePanel) {
    OL_UNROLL for (int j = 0; j < kBytePanel; j += kWords) {
      const Ints quad = load_words(b + j);
      store(target + j, bit_cast<Words>(widen_pair<0>(quad)));
      store(target + kBytePanel + j, bit_cast<Words>(widen_pair<1>(quad)));
    }
  }
}

template <ByteMethod How>
void multiply_block(const ByteProduct& p, const Block& block, const int32_t* start, int32_t* sums) {
  const int64_t panel = block.column / kBytePanel, quads = p.b.quads;
  const int64_t most =
      How == ByteMethod::Pairs ? at_most(p.quads_at_once, kMostQuadsWidened) : p.quads_at_once;
  const int64_t at_once = quads <= most ? quads : ceil_div(quads, ceil_div(quads, most));
  // The hardware itself fetches rows of the result that lie close together.
  const bool is_scattered = p.result.stride > 192;
  ByteTile t{static_cast<const char*>(p.a), p.rows + block.row, {}, 0, {}, start, 0, sums, {}, 0};
  for (int64_t q = 0; q < quads; q += at_once, t.start = sums, t.start_stride = kBytePanel) {
    t.offsets = p.offsets + q, t.quads = at_most(at_once, quads - q);
    t.b = p.b.words + (panel * quads + q) * kBytePanel;
    t.upcoming = reinterpret_cast<const char*>(t.b + t.quads * kBytePanel);
    alignas(64) uint32_t widened[How == ByteMethod::Pairs ? 2 * kMostQuadsWidened * kBytePanel : 1];
    if constexpr (How == ByteMethod::Pairs) widen_weights(t.b, t.quads, widened), t.b = widened;
    multiply_rows<How>(t, block, q + at_once >= quads && is_scattered ? &p.result : nullptr);
  }
  if constexpr (How == ByteMethod::Narrow) {
    constexpr int64_t kSpillsAtOnce = 128;
    const Spills& spills = p.b.spills;
    for (int64_t q = spills.starts[panel]; q < spills.starts[panel + 1]; q += kSpillsAtOnce) {
      int64_t offsets[kSpillsAtOnce];
      t.offsets = offsets, t.quads = at_most(kSpillsAtOnce, spills.starts[panel + 1] - q);
      for (int64_t i = 0; i < t.quads; ++i) offsets[i] = p.offsets[spills.quads[q + i]];
      t.b = spills.words + q * kBytePanel;
      multiply_rows<How>(t, block, nullptr);
    }
  }
}

// sums[i, j] -= by_row[i] * by_column[j]
void subtract_outer(const int32_t* by_row, const int32_t* by_column, const Block& block,
                    int32_t* sums) {
  for (int64_t j = 0; j < block.columns; j += kWords) {
    const Ints factor = load(by_column + block.column + j);
    for (int64_t i = 0; i < block.rows; ++i) {
      int32_t* at = sums + i * kBytePanel + j;
      store(at, load(at) - factor * by_row[block.row + i]);
    }
  }
}

void compute_block(const ByteProduct& p, const Block& block) {
  alignas(64) int32_t start[kBytePanel], sums[kBlockRows * kBytePanel];
  for (int64_t j = 0; j < kBytePanel; j += kWords) {
    Ints first = load(p.b.sums + block.column + j) * (p.row_zeros ? 0 : -p.zero_point);
    if (p.result.bias && j < block.columns) {
      first += load_at_most(p.result.bias + block.column + j, block.columns - j);
    }
    store(start + j, first);
  }
  if (p.b.quads == 0) {
    for (int64_t i = 0; i < block.rows * kBytePanel; ++i) sums[i] = start[i % kBytePanel];
  } else if (is_depthwise(p.method)) {
    convolve_depthwise(p, block, start, sums);
  } else if (p.method == ByteMethod::Pairs) {
    multiply_block<ByteMethod::Pairs>(p, block, start, sums);
  } else if (p.method == ByteMethod::Widening) {
    multiply_block<ByteMethod::Widening>(p, block, start, sums);
  } else if constexpr (kHasDotQuads) {
    p.method == ByteMethod::Dot ? multiply_block<ByteMethod::Dot>(p, block, start, sums)
                                : multiply_block<ByteMethod::Narrow>(p, block, start, sums);
  }
  if (p.row_zeros) subtract_outer(p.row_zeros, p.b.sums, block, sums);
  if (p.b.zeros) subtract_outer(p.row_sums, p.b.zeros, block, sums);
  for (int64_t i = 0; p.result.sum_addend && i < block.rows; ++i) {
    const int32_t* addend = p.result.sum_addend + (block.row + i) * p.result.stride + block.column;
    for (int64_t j = 0; j < block.columns; ++j) sums[i * kBytePanel + j] += addend[j];
  }
  finish_sums(p.result, block, sums);
}

}  // namespace

int64_t word_lanes() { return kWords; }
int64_t byte_panel_width() { return kBytePanel; }
bool has_byte_pairs() { return kHasBytePairs; }

void multiply_pair_rows(const ByteTile& tile, int64_t rows, int64_t columns) {
  multiply_rows<ByteMethod::Pairs>(tile, {0, rows, 0, columns}, nullptr);
}

void multiply_bytes(const ByteProduct& product, const Block& part) {
  const int64_t rows = round_up(ceil_div(part.rows, ceil_div(part.rows, kBlockRows)), kTileRows);
  for (int64_t i = 0; i < part.rows; i += rows) {
    for (int64_t j = 0; j < part.columns; j += kBytePanel) {
      compute_block(product, {part.row + i, at_most(rows, part.rows - i), part.column + j,
                              at_most(kBytePanel, part.columns - j)});
    }
  }
}

}  // namespace onnx_light::OL_ISA
