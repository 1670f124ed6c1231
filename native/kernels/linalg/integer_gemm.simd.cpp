#include "kernels/linalg/integer_gemm.h"

#include "kernels/linalg/multiply_add.h"
#include "kernels/reduction/lanes.h"

namespace onnx_light::OL_ISA {
namespace {

using Shorts = Vec<int16_t>;
constexpr int kShorts = kLanes<int16_t>;
using Bytes = Vec<uint8_t, kShorts>;

// Flipping the top bit makes a signed byte unsigned, 128 higher; the zero point moves with it.
OL_INLINE Shorts widen(Bytes bytes, uint8_t flip) {
  bytes ^= flip;
#if OL_VECTOR_BYTES == 32 && !defined(__clang__)
  return __builtin_ia32_pmovzxbw256(bit_cast<Vec<char, 16>>(bytes));
#else
  return convert_lanes<int16_t>(bytes);
#endif
}

template <int First, int... Lanes>
OL_INLINE Ints interleave(Shorts a, Shorts b, LaneList<Lanes...>) {
  return bit_cast<Ints>(
      __builtin_shufflevector(a, b, (First + Lanes / 2 + Lanes % 2 * kShorts)...));
}

// Pairs [first, last) of one vector's worth of columns. `read` loads a row's part of them.
template <class Read>
OL_INLINE void widen_columns(const QuantizedMatrix& b, Read read, Shorts zeros, int64_t first,
                             int64_t last, int64_t width, Int16Pair* target) {
  const uint8_t flip = b.is_signed ? 0x80 : 0;
  const int64_t rows = b.rows;
  zeros += static_cast<int16_t>(flip);
  for (int64_t k = 2 * first; k < 2 * last; k += 2, target += width) {
    const Shorts even = widen(read(k), flip) - zeros;
    const Shorts odd = k + 1 < rows ? widen(read(k + 1), flip) - zeros : Shorts{};
    store(target, interleave<0>(even, odd, CountUp<kShorts>()));
    store(target + kShorts / 2, interleave<kShorts / 2>(even, odd, CountUp<kShorts>()));
  }
}

// Adds pairs [first, last) of k to the sums of a vector of B's bytes, which `read` loads from a
// row. The sums are in four vectors: for the low and the high halves of each sixteen bytes, the
// even and the odd columns.
template <class Read>
OL_INLINE void add_rows(const Int16Pair* a, const QuantizedMatrix& b, Read read, int64_t first,
                        int64_t last, int32_t* target) {
  using Words = Vec<uint16_t>;
  const uint16_t flip = b.is_signed ? 0x8080 : 0;
  const int64_t last_row = b.rows - 1;  // Past it, A holds a zero.
  Ints sums[4];
  OL_UNROLL for (int i = 0; i < 4; ++i) sums[i] = load(target + i * kLanes<int32_t>);
  for (int64_t k = first; k < last; ++k) {
    const Words even = bit_cast<Words>(read(2 * k)) ^ flip;
    const Words odd = bit_cast<Words>(read(at_most(2 * k + 1, last_row))) ^ flip;
    const Words halves[] = {zip<0>(even, odd, CountUp<kShorts>()),
                            zip<1>(even, odd, CountUp<kShorts>())};
    OL_UNROLL for (int i = 0; i < 4; ++i) {
      const Words pairs = i % 2 ? halves[i / 2] >> 8 : halves[i / 2] & 0xff;
      sums[i] = multiply_add(splat(a[k]), bit_cast<Ints>(pairs), sums[i]);
    }
  }
  OL_UNROLL for (int i = 0; i < 4; ++i) store(target + i * kLanes<int32_t>, sums[i]);
}

}  // namespace

void multiply_row(const Int16Pair* a, const QuantizedMatrix& matrix, int64_t first, int64_t last,
                  int32_t* c) {
  constexpr int64_t kColumnsAtOnce = 2048, kPairsAtOnce = 4;
  const QuantizedMatrix b = matrix;
  const int64_t pairs = pairs_in(b.rows);
  int32_t a_sum = 0;
  for (int64_t k = 0; k < pairs; ++k) a_sum += static_cast<int16_t>(a[k]) + (a[k] >> 16);
  for (; first < last; first += kColumnsAtOnce) {
    const int64_t count = at_most(last - first, kColumnsAtOnce);
    alignas(kVectorBytes) int32_t sums[kColumnsAtOnce];
    __builtin_memset(sums, 0, round_up(count, kVectorBytes) * sizeof(int32_t));
    for (int64_t k = 0; k < pairs; k += kPairsAtOnce) {
      for_each_vector<uint8_t>(count, [&](int64_t j, auto... some) {
        const auto read = [&](int64_t row) {
          return load_some(b.data + row * b.stride + first + j, some...);
        };
        add_rows(a, b, read, k, at_most(k + kPairsAtOnce, pairs), sums + j);
      });
    }
    for (uint64_t j = 0; j < static_cast<uint64_t>(count); ++j) {
      const uint64_t within = j % kVectorBytes, vector = within % 16 / 8 * 2 + within % 2;
      const int32_t sum =
          sums[j - within + vector * kLanes<int32_t> + within / 16 * 4 + within % 8 / 2];
      c[first + j] = sum - a_sum * (b.zero_points[first + j] + (b.is_signed ? 128 : 0));
    }
  }
}

void widen_a(const QuantizedMatrix& a, int64_t first, int64_t last, Int16Pair* target) {
  const uint8_t flip = a.is_signed ? 0x80 : 0;
  const int64_t k = a.columns;
  for (int64_t i = first; i < last; ++i) {
    const uint8_t* row = a.data + i * a.stride;
    Int16Pair* pairs = target + i * pairs_in(k);
    const int16_t zero = a.zero_points[i] + flip;
    int64_t j = 0;
    for (; j + kShorts <= k; j += kShorts) {
      store(pairs + j / 2, bit_cast<Ints>(widen(load<uint8_t, kShorts>(row + j), flip) - zero));
    }
    for (; j < k; j += 2) {
      const int32_t odd = j + 1 < k ? (row[j + 1] ^ flip) - zero : 0;
      pairs[j / 2] = (((row[j] ^ flip) - zero) & 0xffff) | odd * 65536;
    }
  }
}

void widen_b(const QuantizedMatrix& b, const PanelRequest<Int16Pair>& request) {
  constexpr int64_t kPairsAtOnce = 8;  // So that B is read along its rows.
  const auto [row, rows, column, columns] = request.block;
  const int64_t width = request.width, stride = b.stride;
  for (int64_t first = 0; first < rows; first += kPairsAtOnce) {
    const int64_t last = first + kPairsAtOnce < rows ? first + kPairsAtOnce : rows;
    for (int64_t panel = 0; panel < columns; panel += width) {
      for (int64_t j = panel; j < panel + width; j += kShorts) {
        Int16Pair* target = request.target + panel * rows + first * width + (j - panel);
        const int64_t count = j < columns ? columns - j : 0, offset = count ? column + j : 0;
        const uint8_t* source = b.data + offset;
        if (count >= kShorts) {
          widen_columns(
              b, [&](int64_t k) { return load<uint8_t, kShorts>(source + k * stride); },
              load(b.zero_points + offset), row + first, row + last, width, target);
        } else {
          widen_columns(
              b,
              [&](int64_t k) { return load_partial<uint8_t, kShorts>(source + k * stride, count); },
              load_partial(b.zero_points + offset, count), row + first, row + last, width, target);
        }
      }
    }
  }
}

void requantize(const Requantization& how, const int32_t* __restrict sums, int64_t count,
                uint8_t* __restrict target) {
  constexpr double kRounder = 0x1.8p52;  // Adding it rounds to the nearest whole number.
  const auto [row_scale, column_scales, divisor, zero_point, is_signed] = how;
  const double lowest = (is_signed ? -128 : 0) - zero_point, highest = lowest + 255;
  for (int64_t i = 0; i < count; ++i) {
    double value = static_cast<double>(sums[i]) * (row_scale * column_scales[i] / divisor);
    value = value > lowest ? value : lowest;
    value = value < highest ? value : highest;
    target[i] = static_cast<int32_t>((value + kRounder) - kRounder) + zero_point;
  }
}

}  // namespace onnx_light::OL_ISA
