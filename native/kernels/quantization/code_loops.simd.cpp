#include "kernels/quantization/code_loops.h"

#include "kernels/quantization/code_vectors.h"

namespace onnx_light::OL_ISA {
namespace {

// Stores the codes of value(i, left) for each vector, where `left` elements remain, or none.
template <class Value>
OL_INLINE void round_all(int64_t count, const CodePacker& pack, uint8_t* y, Value value) {
  Floats values[4];
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    OL_UNROLL for (int v = 0; v < 4; ++v) values[v] = value(i + v * kWords, kWords);
    store(y + i, pack(values));
  }
  if (i == count) return;
  for (int64_t v = 0, at = i; v < 4; ++v, at += kWords) {
    values[v] = at < count ? value(at, count - at) : Floats{};
  }
  store_codes_at_most(y + i, pack(values), count - i);
}

OL_INLINE Ints read(const CodeRun& run, int64_t i, int64_t left) {
  return run.step ? load_codes_at_most(run.data + i, run.flip, left)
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
  round_all(count, CodePacker(how.rounding), y, [=](int64_t i, int64_t left) {
    return add_codes(to_floats(read(own, i, left) - own.zero), read(other, i, left), how);
  });
}

void multiply_code_runs(CodeRun a, CodeRun b, float factor, Rounding8 rounding, uint8_t* y,
                        int64_t count) {
  round_all(count, CodePacker(rounding), y, [=](int64_t i, int64_t left) {
    return to_floats(read(a, i, left) - a.zero) * to_floats(read(b, i, left) - b.zero) * factor;
  });
}

void round_to_codes(const float* x, float divisor, Rounding8 rounding, uint8_t* y, int64_t count) {
  round_all(count, CodePacker(rounding), y,
            [=](int64_t i, int64_t left) { return load_at_most(x + i, left) / divisor; });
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
  const CodePacker pack(rounding);
  for (int64_t i = 0; i < w.outputs; ++i, y += w.channels) {
    round_all(w.channels, pack, y, [&](int64_t c, int64_t left) {
      const uint8_t* corner = w.x + w.corners[i] + c;
      Ints sum = splat<int32_t>(-zero * w.tap_count);
      for (int64_t t = 0; t < w.tap_count; ++t) {
        sum += load_codes_at_most(corner + w.taps[t], w.flip, left);
      }
      return to_floats(sum) * factors[i];
    });
  }
}

}  // namespace onnx_light::OL_ISA
