#include "simd/vec.h"

namespace onnx_light {
OL_SIMD_DECLARE(void negate_booleans(const uint8_t* x, uint8_t* y, int64_t count));
}

namespace onnx_light::OL_ISA {

void negate_booleans(const uint8_t* x, uint8_t* y, int64_t count) {
  transform(x, y, count, [](Vec<uint8_t> v) { return bit_cast<Vec<uint8_t>>(v == 0) & 1; });
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/kernel.h"

namespace onnx_light {
namespace {

void run_not(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const uint8_t* in = x.raw<uint8_t>();
  uint8_t* out = ctx.output_in_place(0, DType::Bool, x.shape()).raw<uint8_t>();
  ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(ctx.isa(), negate_booleans)(in + begin, out + begin, end - begin);
  });
}

OL_REGISTER(KernelDef("Not", 1).types(DType::Bool).parallel(262144).run(run_not));

}  // namespace
}  // namespace onnx_light
#endif
