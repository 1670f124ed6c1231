#include "core/convert_loops.h"
#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

template <class To, class From>
To convert_one(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // Through a signed type that holds the range, so that small negative values wrap as in numpy.
    if constexpr (sizeof(To) < 4) return static_cast<To>(static_cast<int32_t>(value));
    if constexpr (std::is_same_v<To, uint32_t>) return static_cast<To>(static_cast<int64_t>(value));
    if constexpr (std::is_same_v<To, uint64_t>) {
      if (value < 0) return static_cast<To>(static_cast<int64_t>(value));
    }
  }
  return static_cast<To>(value);
}

// Few CPUs convert vectors of 64-bit integers, but their values nearly always fit in 32 bits.
// Returns how many it has done: all whole vectors up to the first value that does not fit.
int64_t small_int64s_to_floats(const int64_t* in, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    const Ints a = bit_cast<Ints>(load(in + i)), b = bit_cast<Ints>(load(in + i + kLanes<int64_t>));
    const Ints low = even_lanes(a, b);
    if (any(odd_lanes(a, b) != low >> 31)) break;
    store(out + i, convert_lanes<float>(low));
  }
  return i;
}

template <class From, class To>
void convert_loop(const void* source, void* target, int64_t count) {
  // Booleans are bytes here: they vectorise, and any byte other than zero is true.
  using In = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  using Out = std::conditional_t<std::is_same_v<To, bool>, uint8_t, To>;
  const In* __restrict in = static_cast<const In*>(source);
  Out* __restrict out = static_cast<Out*>(target);
  if constexpr (kIsHalf<From> || kIsHalf<To>) {
    constexpr int64_t kStep = kLanes<float>;
    int64_t i = 0;
    for (; i + kStep <= count; i += kStep) store_floats(out + i, load_floats(in + i));
    if (i < count) store_floats(out + i, load_floats(in + i, count - i), count - i);
  } else if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Out>(int32_t{in[i] != 0});
  } else {
    int64_t i = 0;
    if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, float>) {
      i = small_int64s_to_floats(in, out, count);
    }
    for (; i < count; ++i) out[i] = convert_one<To>(in[i]);
  }
}

// The loops between Hub and each of Others, both ways.
template <class Hub, class... Others>
ConvertLoop find_spoke(DType from, DType to) {
  ConvertLoop loop = nullptr;
  if (from == dtype_of<Hub>)
    ((loop = to == dtype_of<Others> ? convert_loop<Hub, Others> : loop), ...);
  if (to == dtype_of<Hub>)
    ((loop = from == dtype_of<Others> ? convert_loop<Others, Hub> : loop), ...);
  return loop;
}

}  // namespace

ConvertLoop find_convert_loop(DType from, DType to) {
  if (from == DType::Float || to == DType::Float) {
    return find_spoke<float, Float16, BFloat16, double, bool, int8_t, uint8_t, int16_t, uint16_t,
                      int32_t, uint32_t, int64_t, uint64_t>(from, to);
  }
  if (from == DType::Double || to == DType::Double) {
    return find_spoke<double, bool, int32_t, int64_t, uint64_t>(from, to);
  }
  if (from == DType::Int32 || to == DType::Int32) {
    return find_spoke<int32_t, bool, int8_t, uint8_t, int16_t, uint16_t, int64_t>(from, to);
  }
  return find_spoke<int64_t, bool, uint32_t>(from, to);
}

void encode_tiny_floats(const float* __restrict source, uint8_t* __restrict target, int64_t count,
                        TinyFloatFormat format, bool saturate) {
  const int dropped = 23 - format.mantissa_bits;
  const int sign_bit = 1 << (format.exponent_bits + format.mantissa_bits);
  const int smallest_normal = (128 - format.bias) << 23;
  // Adding this leaves a subnormal's code, rounded, in the low bits of the sum.
  const int aligner = smallest_normal + (dropped << 23);
  const int largest = format.largest, nan = format.nan;
  const int overflow = saturate ? format.largest : format.overflow;
  const int zero_sign = format.has_negative_zero ? sign_bit : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int bits = bit_cast<int>(source[i]), magnitude = bits & 0x7fffffff;
    const int rounded = magnitude + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    const int normal = (rounded >> dropped) - ((127 - format.bias) << format.mantissa_bits);
    const int subnormal =
        bit_cast<int>(bit_cast<float>(magnitude) + bit_cast<float>(aligner)) - aligner;
    int code = magnitude < smallest_normal ? subnormal : normal;
    code = code > largest ? overflow : code;
    code = magnitude > 0x7f800000 ? nan : code;
    target[i] = code | (bits >> 31 & (code == 0 ? zero_sign : sign_bit));
  }
}

}  // namespace onnx_light::OL_ISA
