// The operators on optionals. An optional is represented by its content, or by none.
#include "core/kernel.h"

namespace onnx_light {
namespace {

void run_optional(Context& ctx) { ctx.set_output(0, ctx.take_input(0)); }

void run_has_element(Context& ctx) {
  *ctx.output(0, DType::Bool, {}).data<bool>() = !ctx.input_value(0).is_none();
}

void run_get_element(Context& ctx) {
  OL_CHECK(!ctx.input_value(0).is_none(), "the optional is empty");
  ctx.set_output(0, ctx.take_input(0));
}

OL_REGISTER(KernelDef("Optional", 15).types(kAllTypes).run(run_optional));
OL_REGISTER(KernelDef("OptionalHasElement", 15).types(kAllTypes).run(run_has_element));
OL_REGISTER(KernelDef("OptionalGetElement", 15).types(kAllTypes).run(run_get_element));

}  // namespace
}  // namespace onnx_light
