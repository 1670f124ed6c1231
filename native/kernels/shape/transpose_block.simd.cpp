// Transposing a small block in registers.
#include "kernels/shape/blocks.h"
#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

// x86 shuffles are cheap only within 16 bytes, so a wider vector works as squares side by side.
// More than two gain nothing, since each needs a load of its own.
constexpr int kSquareBytes = 16;
constexpr int kMaxSquares = kVectorBytes > kSquareBytes ? 2 : 1;

template <class T>
constexpr int kSide = kSquareBytes / sizeof(T);

struct Block {
  const char* source;
  int64_t source_stride;
  char* target;
  int64_t target_stride, rows, columns;
};

// Alternates the lanes of the first or second half of each 16 bytes of `a` and `b`.
template <int Half, class V, int... Lanes>
OL_INLINE V zip(V a, V b, LaneList<Lanes...>) {
  constexpr int kN = kSide<Lane<V>>;
  return __builtin_shufflevector(
      a, b, (Lanes / kN * kN + Half * kN / 2 + Lanes % kN / 2 + Lanes % 2 * kLanesOf<V>)...);
}

// Reads Squares * kSide rows of kSide items, and writes kSide rows.
template <class T, int Squares>
OL_INLINE void transpose_squares(const char* source, int64_t source_stride, char* target,
                                 int64_t target_stride) {
  constexpr int kN = kSide<T>;
  const auto row = [&](int i) {
    return load<T, kN>(reinterpret_cast<const T*>(source + i * source_stride));
  };
  Vec<T, kN * Squares> v[kN], zipped[kN];

#pragma GCC unroll 16
  for (int i = 0; i < kN; ++i) {
    if constexpr (Squares == 2) {
      v[i] = concatenate(row(i), row(kN + i));
    } else {
      v[i] = row(i);
    }
  }
#pragma GCC unroll 4
  for (int round = 1; round < kN; round *= 2) {
    for (int i = 0; i < kN / 2; ++i) {
      zipped[2 * i] = zip<0>(v[i], v[kN / 2 + i], CountUp<kN * Squares>());
      zipped[2 * i + 1] = zip<1>(v[i], v[kN / 2 + i], CountUp<kN * Squares>());
    }
    for (int i = 0; i < kN; ++i) v[i] = zipped[i];
  }

#pragma GCC unroll 16
  for (int i = 0; i < kN; ++i) store(reinterpret_cast<T*>(target + i * target_stride), v[i]);
}

// The last squares of each direction overlap their neighbours, so there is no scalar edge.
template <class T, int Squares>
void transpose_by_squares(Block block) {
  constexpr int kRows = kSide<T> * Squares, kPerLine = kCacheLineBytes / kSquareBytes;
  const auto [source, source_stride, target, target_stride, rows, columns] = block;
  const int64_t last_column = columns - kSide<T>;
  // Distant rows are too short for the hardware to see coming.
  const bool prefetches = source_stride > 4 * kCacheLineBytes;
  for (int64_t next = 0; next < rows; next += kRows) {
    const int64_t row = next + kRows < rows ? next : rows - kRows;
    const char* from = source + row * source_stride;
    char* to = target + row * sizeof(T);
    const int64_t ahead = prefetches && row + 2 * kRows <= rows ? kRows * source_stride : 0;
    for (int64_t column = 0; column < last_column; column += kSide<T>) {
      if (ahead && column % (kPerLine * kSide<T>) == 0) {
        for (int i = 0; i < kRows; ++i)
          __builtin_prefetch(from + ahead + i * source_stride + column * sizeof(T), 0, 2);
      }
      transpose_squares<T, Squares>(from + column * sizeof(T), source_stride,
                                    to + column * target_stride, target_stride);
    }
    transpose_squares<T, Squares>(from + last_column * sizeof(T), source_stride,
                                  to + last_column * target_stride, target_stride);
  }
}

// A few channels, from planes to pixels and back. The compiler vectorises these two loops.
template <class T, int Channels>
void interleave(const char* __restrict planes, int64_t stride, char* __restrict pixels,
                int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < Channels; ++c) {
      __builtin_memcpy(pixels + (i * Channels + c) * sizeof(T), planes + c * stride + i * sizeof(T),
                       sizeof(T));
    }
  }
}

template <class T, int Channels>
void deinterleave(const char* __restrict pixels, char* __restrict planes, int64_t stride,
                  int64_t count) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < Channels; ++c) {
      __builtin_memcpy(planes + c * stride + i * sizeof(T), pixels + (i * Channels + c) * sizeof(T),
                       sizeof(T));
    }
  }
}

template <class T, int Channels>
bool transpose_channels(const Block& block) {
  constexpr int64_t kPixel = Channels * sizeof(T);
  if constexpr (Channels < kSide<T>) {
    if (block.rows == Channels && block.target_stride == kPixel) {
      interleave<T, Channels>(block.source, block.source_stride, block.target, block.columns);
      return true;
    }
    if (block.columns == Channels && block.source_stride == kPixel) {
      deinterleave<T, Channels>(block.source, block.target, block.target_stride, block.rows);
      return true;
    }
  }
  return false;
}

template <class T>
bool transpose_vectorised(const Block& block) {
  if (block.rows < kSide<T> || block.columns < kSide<T>) {
    return transpose_channels<T, 2>(block) || transpose_channels<T, 3>(block) ||
           transpose_channels<T, 4>(block);
  }
  // Bytes already fill every register with one square.
  constexpr int kSquares = sizeof(T) == 1 ? 1 : kMaxSquares;
  if (block.rows >= kSide<T> * kSquares) {
    transpose_by_squares<T, kSquares>(block);
  } else {
    transpose_by_squares<T, 1>(block);
  }
  return true;
}

}  // namespace

void transpose_block(const char* source, int64_t source_stride, char* target, int64_t target_stride,
                     int64_t rows, int64_t columns, int64_t bytes) {
  const Block block{source, source_stride, target, target_stride, rows, columns};
  if (bytes == 4 && transpose_vectorised<uint32_t>(block)) return;
  if (bytes == 8 && transpose_vectorised<uint64_t>(block)) return;
  if (bytes == 2 && transpose_vectorised<uint16_t>(block)) return;
  if (bytes == 1 && transpose_vectorised<uint8_t>(block)) return;
  if (rows <= columns) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_rows(source + row * source_stride, bytes, target + row * bytes, target_stride, columns,
                bytes, false);
    }
  } else {
    for (int64_t column = 0; column < columns; ++column) {
      copy_rows(source + column * bytes, source_stride, target + column * target_stride, bytes,
                rows, bytes, false);
    }
  }
}

}  // namespace onnx_light::OL_ISA
