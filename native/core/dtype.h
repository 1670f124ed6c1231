// Element types, sets of them, and the C++ types that hold them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onnx_light {

// Numbered as in onnx.TensorProto. A type narrower than a byte takes a whole one, in its low bits.
enum class DType : uint8_t {
  Undefined,
  Float,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Double,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
  Float6E2M3,
  Float6E3M2,
};
inline constexpr int kDTypeCount = 29;

const char* dtype_name(DType type);  // "FLOAT"
int64_t item_size(DType type);       // Bytes in memory.
int bit_width(DType type);           // Bits in a serialised tensor.
DType to_dtype(int64_t number);      // From an attribute such as `to`; raises if there is none.

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(DType type) : bits_(1u << static_cast<int>(type)) {}
  constexpr bool contains(DType type) const { return bits_ >> static_cast<int>(type) & 1; }
  constexpr uint32_t bits() const { return bits_; }
  static constexpr TypeSet from_bits(uint32_t bits) {
    TypeSet set;
    set.bits_ = bits;
    return set;
  }

 private:
  uint32_t bits_ = 0;
};

constexpr TypeSet operator|(TypeSet a, TypeSet b) {
  return TypeSet::from_bits(a.bits() | b.bits());
}
constexpr TypeSet operator-(TypeSet a, TypeSet b) {
  return TypeSet::from_bits(a.bits() & ~b.bits());
}
constexpr TypeSet operator|(DType a, DType b) { return TypeSet(a) | TypeSet(b); }

inline constexpr TypeSet kHalves = DType::Float16 | DType::BFloat16;
inline constexpr TypeSet kFloats = kHalves | DType::Float | DType::Double;
inline constexpr TypeSet kSigned = DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64;
inline constexpr TypeSet kUnsigned = DType::UInt8 | DType::UInt16 | DType::UInt32 | DType::UInt64;
inline constexpr TypeSet kIntegers = kSigned | kUnsigned;
inline constexpr TypeSet kWideIntegers =
    DType::Int32 | DType::Int64 | DType::UInt32 | DType::UInt64;
inline constexpr TypeSet kNumbers = kFloats | kIntegers;
inline constexpr TypeSet kFloat8s =
    DType::Float8E4M3FN | DType::Float8E4M3FNUZ | DType::Float8E5M2 | DType::Float8E5M2FNUZ;
inline constexpr TypeSet kTinyFloats =
    kFloat8s | DType::Float8E8M0 | DType::Float6E2M3 | DType::Float6E3M2 | DType::Float4E2M1;
inline constexpr TypeSet kTinyIntegers = DType::Int4 | DType::UInt4 | DType::Int2 | DType::UInt2;
inline constexpr TypeSet kComplex = DType::Complex64 | DType::Complex128;
inline constexpr TypeSet kAllTypes =
    kNumbers | kTinyFloats | kTinyIntegers | kComplex | DType::Bool | DType::String;

// Storage only. Compute in float: see convert.h, and load_floats in simd/vec.h.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// clang-format off
template <class T> inline constexpr DType dtype_of = DType::Undefined;
template <> inline constexpr DType dtype_of<float> = DType::Float;
template <> inline constexpr DType dtype_of<double> = DType::Double;
template <> inline constexpr DType dtype_of<Float16> = DType::Float16;
template <> inline constexpr DType dtype_of<BFloat16> = DType::BFloat16;
template <> inline constexpr DType dtype_of<int8_t> = DType::Int8;
template <> inline constexpr DType dtype_of<int16_t> = DType::Int16;
template <> inline constexpr DType dtype_of<int32_t> = DType::Int32;
template <> inline constexpr DType dtype_of<int64_t> = DType::Int64;
template <> inline constexpr DType dtype_of<uint8_t> = DType::UInt8;
template <> inline constexpr DType dtype_of<uint16_t> = DType::UInt16;
template <> inline constexpr DType dtype_of<uint32_t> = DType::UInt32;
template <> inline constexpr DType dtype_of<uint64_t> = DType::UInt64;
template <> inline constexpr DType dtype_of<bool> = DType::Bool;
// clang-format on

[[noreturn]] void unsupported_type(DType type);

// Calls `body.operator()<T>()` for the listed T that holds `type`:
//   dispatch<float, double>(x.dtype(), [&]<class T>() { ... });
template <class... Types, class Body>
void dispatch(DType type, Body&& body) {
  if (!((type == dtype_of<Types> && (body.template operator()<Types>(), true)) || ...)) {
    unsupported_type(type);
  }
}

struct Bytes16 {
  uint64_t low, high;
};

// The same for code that only moves data: T has the size of `type`. Not for strings.
template <class Body>
void dispatch_by_size(DType type, Body&& body) {
  switch (type == DType::String ? 0 : item_size(type)) {
    case 1:
      return body.template operator()<uint8_t>();
    case 2:
      return body.template operator()<uint16_t>();
    case 4:
      return body.template operator()<uint32_t>();
    case 8:
      return body.template operator()<uint64_t>();
    case 16:
      return body.template operator()<Bytes16>();
    default:
      unsupported_type(type);
  }
}

// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace onnx_light
