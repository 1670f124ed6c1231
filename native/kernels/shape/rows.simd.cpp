// Copying rows of any length. The length is classified once, so that a short row costs a load and
// a store rather than a call to memcpy.
#include "kernels/shape/blocks.h"
#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

using Bytes = Vec<uint8_t>;

// From here on memcpy repays its call: it aligns its stores, or uses the CPU's string instructions.
constexpr int64_t kShortestLibraryRow = 2048;
constexpr int64_t kRowsAhead = 4;

template <int Size>
OL_INLINE void move(const char* source, char* target) {
  if constexpr (Size < kVectorBytes) {
    __builtin_memcpy(target, source, Size);
  } else {
    for (int at = 0; at < Size; at += kVectorBytes) {
      store(reinterpret_cast<uint8_t*>(target + at),
            load(reinterpret_cast<const uint8_t*>(source + at)));
    }
  }
}

// For Size <= bytes <= 2 * Size.
template <int Size>
OL_INLINE void move_ends(const char* source, char* target, int64_t bytes) {
  move<Size>(source, target);
  move<Size>(source + bytes - Size, target + bytes - Size);
}

OL_INLINE void move_lines(const char* source, char* target, int64_t bytes) {
  const int64_t last = bytes - kCacheLineBytes;
  for (int64_t at = 0; at < last; at += kCacheLineBytes) {
    move<kCacheLineBytes>(source + at, target + at);
  }
  move<kCacheLineBytes>(source + last, target + last);
}

// Only whole cache lines are streamed: a line that is also stored the usual way is written twice.
[[gnu::noinline]] void stream_row(const char* source, char* target, int64_t bytes) {
  int64_t at = -reinterpret_cast<uintptr_t>(target) % kCacheLineBytes;
  if (at) __builtin_memcpy(target, source, at);
  for (; at + kCacheLineBytes <= bytes; at += kCacheLineBytes) {
    for (int part = 0; part < kCacheLineBytes; part += kVectorBytes) {
      stream(target + at + part, load(reinterpret_cast<const uint8_t*>(source + at + part)));
    }
  }
  if (at < bytes) __builtin_memcpy(target + at, source + at, bytes - at);
}

bool is_whole_lines(const char* target, int64_t stride, int64_t bytes) {
  return (reinterpret_cast<uintptr_t>(target) | stride | bytes) % kCacheLineBytes == 0;
}

template <class Locate>
OL_INLINE void move_rows(Locate source_of, char* target, int64_t stride, int64_t rows,
                         int64_t bytes, bool streaming) {
  const auto each = [&](auto move_row) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < rows; ++i) move_row(source_of(i), target + i * stride);
  };
  // The hardware follows a row once it has begun, but cannot guess where the next ones start.
  const auto each_long = [&](auto move_row) {
    for (int64_t i = 0; i < rows; ++i) {
      if (i + kRowsAhead < rows) {
        __builtin_prefetch(source_of(i + kRowsAhead));
        __builtin_prefetch(source_of(i + kRowsAhead) + kCacheLineBytes);
      }
      move_row(source_of(i), target + i * stride, bytes);
    }
  };
  using From = const char*;
  if (bytes == 4) return each([](From from, char* to) { move<4>(from, to); });
  if (bytes == 8) return each([](From from, char* to) { move<8>(from, to); });
  if (bytes == 2) return each([](From from, char* to) { move<2>(from, to); });
  if (bytes == 1) return each([](From from, char* to) { move<1>(from, to); });
  if (bytes == 0) return;
  if (bytes < 4) return each([=](From from, char* to) { move_ends<2>(from, to, bytes); });
  if (bytes < 8) return each([=](From from, char* to) { move_ends<4>(from, to, bytes); });
  if (bytes <= 16) return each([=](From from, char* to) { move_ends<8>(from, to, bytes); });
  if (bytes <= 32) return each([=](From from, char* to) { move_ends<16>(from, to, bytes); });
  if (bytes < 64) return each([=](From from, char* to) { move_ends<32>(from, to, bytes); });
  if (streaming &&
      (bytes >= kShortestStreamedRow || (rows > 1 && is_whole_lines(target, stride, bytes)))) {
    return each_long(stream_row);
  }
  if (bytes < kShortestLibraryRow) {
    return each_long([](From from, char* to, int64_t count) { move_lines(from, to, count); });
  }
  each_long([](From from, char* to, int64_t count) { __builtin_memcpy(to, from, count); });
}

// An item of 1, 2, 4 or 8 bytes in every position of a vector.
Bytes repeated(const char* item, int64_t bytes) {
  const auto splat_as = [&]<class T>(T value) {
    __builtin_memcpy(&value, item, sizeof value);
    return bit_cast<Bytes>(splat(value));
  };
  if (bytes == 4) return splat_as(uint32_t{});
  if (bytes == 8) return splat_as(uint64_t{});
  return bytes == 2 ? splat_as(uint16_t{}) : splat_as(uint8_t{});
}

// For at least one vector of a pattern whose period divides the target's address.
void fill_row(Bytes pattern, char* row, int64_t bytes, bool streaming) {
  auto* target = reinterpret_cast<uint8_t*>(row);
  const auto fill = [&](int64_t begin, int64_t end) {
    for (; begin + kVectorBytes <= end; begin += kVectorBytes) store(target + begin, pattern);
    if (begin < end) store(target + (end < kVectorBytes ? 0 : end - kVectorBytes), pattern);
  };
  if (!streaming || bytes < kShortestStreamedRow) return fill(0, bytes);
  const int64_t first = -reinterpret_cast<uintptr_t>(row) % kCacheLineBytes;
  const int64_t last = bytes - (bytes - first) % kCacheLineBytes;
  fill(0, first);
  for (int64_t at = first; at < last; at += kVectorBytes) stream(target + at, pattern);
  fill(last, bytes);
}

// With its size a constant, an element costs two loads and a store.
template <int Size>
void gather_elements(const char* source, const int64_t* positions, char* target, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) move<Size>(source + positions[i] * Size, target + i * Size);
}

bool is_lane_size(int64_t bytes) { return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8; }

}  // namespace

void copy_rows(const char* source, int64_t source_stride, char* target, int64_t target_stride,
               int64_t rows, int64_t bytes, bool streaming) {
  if (target_stride == bytes && source_stride == bytes) {
    bytes *= rows;
    rows = 1;
  } else if (target_stride == bytes && source_stride == 0 && is_lane_size(bytes) &&
             rows * bytes >= kVectorBytes &&
             (reinterpret_cast<uintptr_t>(target) & (bytes - 1)) == 0) {
    return fill_row(repeated(source, bytes), target, rows * bytes, streaming);
  }
  move_rows([=](int64_t i) { return source + i * source_stride; }, target, target_stride, rows,
            bytes, streaming);
}

void gather_rows(const char* source, const int64_t* positions, int64_t scale, char* target,
                 int64_t rows, int64_t bytes, bool streaming) {
  if (bytes == 4 && scale == 4) return gather_elements<4>(source, positions, target, rows);
  if (bytes == 8 && scale == 8) return gather_elements<8>(source, positions, target, rows);
  move_rows([=](int64_t i) { return source + positions[i] * scale; }, target, bytes, rows, bytes,
            streaming);
}

}  // namespace onnx_light::OL_ISA
