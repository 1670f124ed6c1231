#include <bit>

#include "core/convert_loops.h"
#include "core/error.h"
#include "core/tensor.h"

namespace onnx_light {
namespace {

constexpr int64_t kBlock = 512;  // Of the intermediate type, in the first-level cache.
constexpr TypeSet kNarrowFloats = kHalves | kTinyFloats;

// Rounds to odd, after which rounding to a narrower float is as if it were the only rounding.
void narrow_doubles(const double* source, float* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float nearest = static_cast<float>(source[i]);
    const double magnitude = __builtin_fabs(source[i]), rounded = __builtin_fabsf(nearest);
    const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (rounded > magnitude);
    target[i] = std::bit_cast<float>(truncated | (rounded < magnitude || rounded > magnitude));
  }
}

// Between a sub-byte integer and INT8: the low bits stay, and the sign is extended or cleared.
void convert_tiny_integers(DType from, const uint8_t* source, DType to, uint8_t* target,
                           int64_t count) {
  const int from_mask = (1 << bit_width(from)) - 1, to_mask = (1 << bit_width(to)) - 1;
  const int sign = (DType::Int4 | DType::Int2).contains(from) ? (from_mask + 1) / 2 : 0;
  for (int64_t i = 0; i < count; ++i)
    target[i] = (((source[i] & from_mask) ^ sign) - sign) & to_mask;
}

// A type that loses nothing on the way, and is nearer to a loop.
DType intermediate_type(DType from, DType to) {
  const auto either = [&](TypeSet types) { return types.contains(from) || types.contains(to); };
  if (either(kTinyIntegers)) return DType::Int8;
  if (either(kNarrowFloats)) return DType::Float;
  return either(DType::UInt32 | DType::UInt64) && !either(DType::Int64) ? DType::Int64
                                                                        : DType::Int32;
}

void convert_in_two_steps(DType from, const char* source, DType to, char* target, int64_t count,
                          Isa isa, ConvertOptions options) {
  const DType middle = intermediate_type(from, to);
  alignas(64) char block[kBlock * sizeof(int64_t)];
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t size = std::min(kBlock, count - done);
    const char* in = source + done * item_size(from);
    if (from == DType::Double && middle == DType::Float) {
      narrow_doubles(reinterpret_cast<const double*>(in), reinterpret_cast<float*>(block), size);
    } else {
      convert(from, in, middle, block, size, isa);
    }
    convert(middle, block, to, target + done * item_size(to), size, isa, options);
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t count, Isa isa,
             ConvertOptions options) {
  if (from == to || (from | to).bits() == (DType::Int64 | DType::UInt64).bits()) {
    return copy_elements(from, source, target, count);
  }
  if (const ConvertLoop loop = OL_SIMD(isa, find_convert_loop)(from, to)) {
    return loop(source, target, count);
  }
  constexpr TypeSet kImpossible = kComplex | DType::Undefined;
  if (kImpossible.contains(from) || kImpossible.contains(to)) {
    unsupported("no conversion from ", from, " to ", to);
  }
  if (from == DType::String) return parse_strings(source, to, target, count, options);
  if (to == DType::String) return format_strings(from, source, target, count);

  const auto* in = static_cast<const uint8_t*>(source);
  auto* out = static_cast<uint8_t*>(target);
  if (kTinyFloats.contains(from) && to == DType::Float) {
    tiny_floats_to_float(from, in, static_cast<float*>(target), count);
  } else if (from == DType::Float && kTinyFloats.contains(to)) {
    float_to_tiny_floats(static_cast<const float*>(source), to, out, count, isa, options);
  } else if (((from | to) - kTinyIntegers - DType::Int8).bits() == 0) {
    convert_tiny_integers(from, in, to, out, count);
  } else {
    convert_in_two_steps(from, static_cast<const char*>(source), to, static_cast<char*>(target),
                         count, isa, options);
  }
}

}  // namespace onnx_light
