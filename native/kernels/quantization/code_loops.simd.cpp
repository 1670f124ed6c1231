#include "kernels/quantization/code_loops.h"

#include "kernels/quantization/code_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// Calls body(i) for each whole vector of `Lanes`, and body(i, count) for the rest.
template <int Lanes, class Body>
OL_INLINE void for_each_piece(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + Lanes <= count; i += Lanes) body(i);
  if (i < count) body(i, count - i);
}

template <class... Count>
OL_INLINE Ints read(const CodeRun& run, int64_t i, Count... some) {
  return run.step ? load_codes(run.data + i, run.flip, some...)
                  : splat<int32_t>(*run.data ^ run.flip);
}

// The last vector overlaps the one before it.
template <int Lanes>
OL_INLINE void pool_largest(const CodeWindows w, uint8_t* y) {
  for (int64_t i = 0; i < w.outputs; ++i, y += w.channels) {
    for (int64_t next = 0; next < w.channels; next += Lanes) {
      const int64_t c = at_most(next, w.channels - Lanes);
      Vec<uint8_t, Lanes> largest = {};
      for (int64_t t = 0; t < w.tap_count; ++t) {
        largest = max(largest, load<uint8_t, Lanes>(w.x + w.corners[i] + w.taps[t] + c) ^ w.flip);
      }
      store(y + c, largest ^ w.flip);
    }
  }
}

}  // namespace

void add_code_runs(CodeRun own, CodeRun other, const CodeSum& given, uint8_t* y, int64_t count) {
  const CodeSum how = given;
  for_each_piece<kWords>(count, [=](int64_t i, auto... some) {
    store_codes(y + i, add_codes(read(own, i, some...) - own.zero, read(other, i, some...), how),
                some...);
  });
}

void multiply_code_runs(CodeRun a, CodeRun b, float factor, Rounding8 rounding, uint8_t* y,
                        int64_t count) {
  for_each_piece<kWords>(count, [=](int64_t i, auto... some) {
    const Floats product =
        to_floats(read(a, i, some...) - a.zero) * to_floats(read(b, i, some...) - b.zero);
    store_codes(y + i, round_steps(product * factor, rounding) + rounding.zero_point, some...);
  });
}

void look_up_codes(const uint8_t* x, const uint8_t* table, uint8_t* y, int64_t count) {
  int64_t i = 0;
#if defined(__AVX512F__)
  // The table is 128 words in four registers: a code picks a word, and then one of its bytes.
  __m512i parts[4];
  __builtin_memcpy(parts, table, sizeof parts);
  for (; i + 32 <= count; i += 32) {
    const Shorts codes = load_as_shorts(x + i);
    const __m512i index = bit_cast<__m512i>(codes >> 1);
    const auto low = bit_cast<Shorts>(_mm512_permutex2var_epi16(parts[0], index, parts[1])),
               high = bit_cast<Shorts>(_mm512_permutex2var_epi16(parts[2], index, parts[3]));
    store(y + i, convert_lanes<uint8_t>((codes < 128 ? low : high) >> ((codes & 1) << 3)));
  }
#elif defined(__AVX2__) && OL_VECTOR_BYTES == 32
  // Sixteen entries at a time. Any other code gets its top bit set, which picks zero.
  using Chars = Vec<char>;
  for (; i + 32 <= count; i += 32) {
    Vec<uint8_t> codes = load(x + i);
    Chars found = {};
    OL_UNROLL for (int part = 0; part < 16; ++part, codes -= 16) {
      const auto entries = load<uint8_t, 16>(table + 16 * part);
      found |= __builtin_ia32_pshufb256(bit_cast<Chars>(concatenate(entries, entries)),
                                        bit_cast<Chars>(min(codes, splat<uint8_t>(16)) + 0x70));
    }
    store(y + i, bit_cast<Vec<uint8_t>>(found));
  }
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

void select_codes(const uint8_t* condition, const uint8_t* chosen, const uint8_t* otherwise,
                  uint8_t* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t a = chosen[i], b = otherwise[i];
    y[i] = condition[i] ? a : b;
  }
}

void pool_largest_codes(const CodeWindows& windows, uint8_t* y) {
  if (windows.channels >= kVectorBytes) return pool_largest<kVectorBytes>(windows, y);
  windows.channels >= 16 ? pool_largest<16>(windows, y) : pool_largest<1>(windows, y);
}

void pool_mean_codes(const CodeWindows& windows, int32_t zero, const float* factors,
                     Rounding8 rounding, uint8_t* y) {
  const CodeWindows w = windows;
  for (int64_t i = 0; i < w.outputs; ++i, y += w.channels) {
    for_each_piece<kWords>(w.channels, [&](int64_t c, auto... some) {
      const uint8_t* corner = w.x + w.corners[i] + c;
      Ints sum = splat<int32_t>(-zero * w.tap_count);
      for (int64_t t = 0; t < w.tap_count; ++t) {
        sum += load_codes(corner + w.taps[t], w.flip, some...);
      }
      store_codes(y + c, round_steps(to_floats(sum) * factors[i], rounding) + rounding.zero_point,
                  some...);
    });
  }
}

}  // namespace onnx_light::OL_ISA
