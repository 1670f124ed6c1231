#include "core/dtype.h"

#include "core/error.h"

namespace onnx_light {
namespace {

struct TypeFacts {
  const char* name;
  int bits;
};

constexpr TypeFacts kFacts[kDTypeCount] = {
    {"UNDEFINED", 0},      {"FLOAT", 32},     {"UINT8", 8},
    {"INT8", 8},           {"UINT16", 16},    {"INT16", 16},
    {"INT32", 32},         {"INT64", 64},     {"STRING", 8 * sizeof(std::string)},
    {"BOOL", 8},           {"FLOAT16", 16},   {"DOUBLE", 64},
    {"UINT32", 32},        {"UINT64", 64},    {"COMPLEX64", 64},
    {"COMPLEX128", 128},   {"BFLOAT16", 16},  {"FLOAT8E4M3FN", 8},
    {"FLOAT8E4M3FNUZ", 8}, {"FLOAT8E5M2", 8}, {"FLOAT8E5M2FNUZ", 8},
    {"UINT4", 4},          {"INT4", 4},       {"FLOAT4E2M1", 4},
    {"FLOAT8E8M0", 8},     {"UINT2", 2},      {"INT2", 2},
    {"FLOAT6E2M3", 6},     {"FLOAT6E3M2", 6}};

}  // namespace

const char* dtype_name(DType type) { return kFacts[static_cast<int>(type)].name; }
int bit_width(DType type) { return kFacts[static_cast<int>(type)].bits; }
int64_t item_size(DType type) { return (bit_width(type) + 7) / 8; }

DType to_dtype(int64_t number) {
  OL_CHECK(number > 0, number, " is not an element type");
  if (number >= kDTypeCount) unsupported("element type ", number, " is not implemented");
  return static_cast<DType>(number);
}

void unsupported_type(DType type) { unsupported("type ", type, " is not implemented"); }

}  // namespace onnx_light
