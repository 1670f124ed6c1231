// Identity and Constant: they pass a value on without touching it.
#include "core/kernel.h"

namespace onnx_light {
namespace {

void run_identity(Context& ctx) { ctx.set_output(0, ctx.take_input(0)); }

Tensor constant_value(const Attribute& attribute) {
  using Kind = Attribute::Kind;
  const auto make = [&](DType type, const void* data, int64_t count, Kind scalar_kind) {
    return Tensor::borrow(type, attribute.kind == scalar_kind ? Shape() : Shape{count}, data)
        .clone();
  };
  switch (attribute.kind) {
    case Kind::Int:
    case Kind::Ints:
      return make(DType::Int64, attribute.ints.data(), attribute.ints.size(), Kind::Int);
    case Kind::Float:
    case Kind::Floats:
      return make(DType::Float, attribute.floats.data(), attribute.floats.size(), Kind::Float);
    case Kind::String:
    case Kind::Strings:
      return make(DType::String, attribute.strings.data(), attribute.strings.size(), Kind::String);
    default:
      return attribute.tensor;
  }
}

void run_constant(Context& ctx) {
  const std::vector<Attribute>& attributes = ctx.node().attributes;
  OL_CHECK(attributes.size() == 1, "it takes exactly one attribute, not ", attributes.size());
  ctx.set_output(0, constant_value(attributes[0]));
}

OL_REGISTER(KernelDef("Identity", 1).types(kAllTypes).run(run_identity));
OL_REGISTER(KernelDef("Constant", 1).keyed_by_output().types(kAllTypes).run(run_constant));

}  // namespace
}  // namespace onnx_light
