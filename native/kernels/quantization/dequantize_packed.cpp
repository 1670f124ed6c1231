// DequantizePacked: the block formats of GGUF files. Every loop has a fixed length, which is what
// the compiler vectorises at -O2.
#include <bit>
#include <cstring>

#include "core/kernel.h"

namespace onnx_light {
namespace {

using Block = const uint8_t* __restrict;
using Codes = int8_t* __restrict;
using Reals = float* __restrict;

constexpr int kLongestBlock = 256;
constexpr int8_t kNonLinear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
constexpr int8_t kDoubledFloat4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

float half_at(Block bytes) {
  const uint32_t magnitude = (bytes[0] | (bytes[1] & 0x7f) << 8) << 13;
  const float value = magnitude >= 0x7c00 << 13 ? std::bit_cast<float>(magnitude | 0x7f800000)
                                                : std::bit_cast<float>(magnitude) * 0x1p112f;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | uint32_t{bytes[1]} >> 7 << 31);
}

// Each `Width` bytes hold their lowest fields' codes first, then those of the next field, and so
// on. The fields are added to the codes, `shift` bits up.
template <int Count, int Bits, int Width>
void add_fields(Block bytes, Codes codes, int shift = 0) {
  for (int first = 0; first < Count; bytes += Width) {
    for (int low = 0; low < 8; low += Bits, first += Width) {
      for (int i = 0; i < Width; ++i) {
        codes[first + i] += (bytes[i] >> low & ((1 << Bits) - 1)) << shift;
      }
    }
  }
}

template <int Count>
void look_up(const int8_t* table, Codes codes) {
  for (int i = 0; i < Count; ++i) codes[i] = table[codes[i]];
}

// Subtracting +0 keeps every value as it is.
template <int Count>
void scale(const int8_t* __restrict codes, int zero, float factor, Reals y, float minimum = 0) {
  for (int i = 0; i < Count; ++i) y[i] = factor * (codes[i] - zero) - minimum;
}

template <int Bits, bool HasMinimum>
void decode_small(Block block, Codes codes, Reals y) {
  constexpr int kHeader = HasMinimum ? 4 : 2;
  if (Bits == 5) add_fields<32, 1, 1>(block + kHeader, codes, 4);
  add_fields<32, 4, 16>(block + kHeader + (Bits == 5 ? 4 : 0), codes);
  scale<32>(codes, HasMinimum ? 0 : 1 << (Bits - 1), half_at(block), y,
            HasMinimum ? -half_at(block + 2) : 0);
}

template <int Header>
void decode_q8(Block block, Codes, Reals y) {
  scale<32>(reinterpret_cast<const int8_t*>(block + Header), 0, half_at(block), y);
}

void decode_q8_k(Block block, Codes, Reals y) {
  float factor;
  std::memcpy(&factor, block, sizeof factor);
  scale<256>(reinterpret_cast<const int8_t*>(block + 4), 0, factor, y);
}

void decode_q2_k(Block block, Codes codes, Reals y) {
  add_fields<256, 2, 32>(block + 16, codes);
  for (int k = 0; k < 16; ++k) {
    scale<16>(codes + 16 * k, 0, half_at(block + 80) * (block[k] & 15), y + 16 * k,
              half_at(block + 82) * (block[k] >> 4));
  }
}

void decode_q3_k(Block block, Codes codes, Reals y) {
  int8_t factors[16] = {};
  add_fields<16, 4, 8>(block + 96, factors);
  add_fields<16, 2, 4>(block + 104, factors, 4);
  add_fields<256, 2, 32>(block + 32, codes);
  add_fields<256, 1, 32>(block, codes, 2);
  for (int k = 0; k < 16; ++k) {
    scale<16>(codes + 16 * k, 4, half_at(block + 108) * (factors[k] - 32), y + 16 * k);
  }
}

template <int Bits>
void decode_q4_or_q5_k(Block block, Codes codes, Reals y) {
  if (Bits == 5) add_fields<256, 1, 32>(block + 16, codes, 4);
  add_fields<256, 4, 32>(block + (Bits == 5 ? 48 : 16), codes);
  const uint8_t* six_bits = block + 4;
  for (int k = 0; k < 8; ++k) {
    const int factor =
        k < 4 ? six_bits[k] & 63 : (six_bits[k + 4] & 15) | six_bits[k - 4] >> 6 << 4;
    const int minimum = k < 4 ? six_bits[k + 4] & 63 : six_bits[k + 4] >> 4 | six_bits[k] >> 6 << 4;
    scale<32>(codes + 32 * k, 0, half_at(block) * factor, y + 32 * k, half_at(block + 2) * minimum);
  }
}

void decode_q6_k(Block block, Codes codes, Reals y) {
  add_fields<256, 4, 64>(block, codes);
  add_fields<256, 2, 32>(block + 128, codes, 4);
  for (int k = 0; k < 16; ++k) {
    const auto factor = static_cast<int8_t>(block[192 + k]);
    scale<16>(codes + 16 * k, 32, half_at(block + 208) * factor, y + 16 * k);
  }
}

void decode_iq4_nl(Block block, Codes codes, Reals y) {
  add_fields<32, 4, 16>(block + 2, codes);
  look_up<32>(kNonLinear, codes);
  scale<32>(codes, 0, half_at(block), y);
}

void decode_iq4_xs(Block block, Codes codes, Reals y) {
  int8_t factors[8] = {};
  add_fields<8, 4, 1>(block + 4, factors);
  add_fields<8, 2, 1>(block + 2, factors, 4);
  add_fields<256, 4, 16>(block + 8, codes);
  look_up<256>(kNonLinear, codes);
  for (int k = 0; k < 8; ++k) {
    scale<32>(codes + 32 * k, 0, half_at(block) * (factors[k] - 32), y + 32 * k);
  }
}

// A byte is a fraction in base three, and multiplying it by three brings up its next digit.
template <int Width, int Digits>
void read_ternary(Block bytes, Codes codes) {
  for (int digit = 0, power = 1; digit < Digits; ++digit, power *= 3) {
    for (int i = 0; i < Width; ++i) codes[digit * Width + i] = (bytes[i] * power & 255) * 3 >> 8;
  }
}

void decode_tq1_0(Block block, Codes codes, Reals y) {
  read_ternary<32, 5>(block, codes);
  read_ternary<16, 5>(block + 32, codes + 160);
  read_ternary<4, 4>(block + 48, codes + 240);
  scale<256>(codes, 1, half_at(block + 52), y);
}

void decode_tq2_0(Block block, Codes codes, Reals y) {
  add_fields<256, 2, 32>(block, codes);
  scale<256>(codes, 1, half_at(block + 64), y);
}

// The factors of these two are halved, because the table is doubled.
void decode_mxfp4(Block block, Codes codes, Reals y) {
  const uint32_t exponent = block[0];
  add_fields<32, 4, 16>(block + 1, codes);
  look_up<32>(kDoubledFloat4, codes);
  const uint32_t factor = exponent < 2 ? 1 << (21 + exponent) : (exponent - 1) << 23;
  scale<32>(codes, 0, std::bit_cast<float>(factor), y);
}

void decode_nvfp4(Block block, Codes codes, Reals y) {
  add_fields<64, 4, 8>(block + 4, codes);
  look_up<64>(kDoubledFloat4, codes);
  for (int k = 0; k < 4; ++k) {
    const int exponent = block[k] >> 3 & 15, mantissa = block[k] & 7;
    const int units = exponent ? (8 + mantissa) << (exponent - 1) : mantissa;
    scale<16>(codes + 16 * k, 0, block[k] == 127 ? 0 : units * 0x1p-10f, y + 16 * k);
  }
}

void decode_q1_0(Block block, Codes codes, Reals y) {
  add_fields<128, 1, 1>(block + 2, codes, 1);
  scale<128>(codes, 1, half_at(block), y);
}

void decode_q2_0(Block block, Codes codes, Reals y) {
  add_fields<64, 2, 1>(block + 2, codes);
  scale<64>(codes, 1, half_at(block), y);
}

struct Format {
  std::string_view name;
  int64_t elements, bytes;
  void (*decode)(Block block, Codes zeroed, Reals y);
};

constexpr Format kFormats[] = {
    {"gguf:q4_0", 32, 18, decode_small<4, false>}, {"gguf:q4_1", 32, 20, decode_small<4, true>},
    {"gguf:q5_0", 32, 22, decode_small<5, false>}, {"gguf:q5_1", 32, 24, decode_small<5, true>},
    {"gguf:q8_0", 32, 34, decode_q8<2>},           {"gguf:q8_1", 32, 36, decode_q8<4>},
    {"gguf:q2_k", 256, 84, decode_q2_k},           {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, decode_q4_or_q5_k<4>}, {"gguf:q5_k", 256, 176, decode_q4_or_q5_k<5>},
    {"gguf:q6_k", 256, 210, decode_q6_k},          {"gguf:q8_k", 256, 292, decode_q8_k},
    {"gguf:iq4_nl", 32, 18, decode_iq4_nl},        {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},         {"gguf:tq2_0", 256, 66, decode_tq2_0},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},          {"gguf:nvfp4", 64, 36, decode_nvfp4},
    {"gguf:q1_0", 128, 18, decode_q1_0},           {"gguf:q2_0", 64, 18, decode_q2_0},
};

const Format& find_format(std::string_view name) {
  for (const Format& format : kFormats) {
    if (format.name == name) return format;
  }
  if (name.starts_with("gguf:iq")) unsupported("format '", name, "', which needs a codebook");
  fail("there is no format '", name, "'");
}

void run_dequantize_packed(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Format& format = find_format(ctx.node().get_string("format"));
  const Shape& shape = ctx.node().get_ints("shape");
  const DType type = to_dtype(ctx.node().get_int("output_dtype", 1));
  OL_CHECK(kFloats.contains(type), "cannot dequantise to ", type);
  OL_CHECK(!shape.empty() && shape.back() % format.elements == 0, "shape ", shape,
           " must end in a multiple of ", format.elements);
  const int64_t blocks = shape.product() / format.elements;
  OL_CHECK(x.shape() == Shape{checked_mul(blocks, format.bytes)}, "shape ", shape, " takes ",
           blocks * format.bytes, " bytes, not a tensor of shape ", x.shape());
  Tensor& y = ctx.output(0, type, shape);
  ctx.parallel_for(blocks, format.elements, [&](int64_t begin, int64_t end) {
    const int64_t at_once = kLongestBlock / format.elements;
    for (int64_t first = begin; first < end; first += at_once) {
      const int64_t count = std::min(at_once, end - first);
      char* target = y.raw() + first * format.elements * y.item_size();
      int8_t codes[kLongestBlock] = {};
      float staged[kLongestBlock];
      float* reals = type == DType::Float ? reinterpret_cast<float*>(target) : staged;
      for (int64_t i = 0; i < count; ++i) {
        format.decode(x.raw<uint8_t>() + (first + i) * format.bytes, codes + i * format.elements,
                      reals + i * format.elements);
      }
      if (reals != staged) continue;
      convert(DType::Float, staged, type, target, count * format.elements, ctx.isa());
    }
  });
}

OL_REGISTER(
    KernelDef("DequantizePacked", 29).types(DType::UInt8).parallel().run(run_dequantize_packed));

}  // namespace
}  // namespace onnx_light
