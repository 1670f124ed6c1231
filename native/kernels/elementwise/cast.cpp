// Cast, CastLike and BitCast. All are keyed by the type that they convert from.
#include "core/convert_loops.h"
#include "core/kernel.h"
#include "core/streaming.h"

namespace onnx_light {
namespace {

// The blocks are so short that one drains to memory while the next is converted.
void convert_streaming(Isa isa, ConvertLoop loop, const Tensor& x, Tensor& y, int64_t begin,
                       int64_t end) {
  alignas(64) char block[512];
  const int64_t in_size = x.item_size(), out_size = y.item_size(), length = sizeof block / out_size;
  for (int64_t at = begin; at < end; at += length) {
    const int64_t count = std::min(length, end - at);
    loop(x.raw() + at * in_size, block, count);
    stream_bytes(isa, block, y.raw() + at * out_size, count * out_size);
  }
  end_streaming();
}

class Cast : public Kernel {
 public:
  explicit Cast(Setup& setup) {
    const Node& node = setup.node();
    if (node.op_type == "Cast") to_ = to_dtype(node.get_int("to"));
    options_.saturate = node.get_int("saturate", 1);
    options_.e8m0_rounding = static_cast<ConvertOptions::Rounding>(
        node.get_choice("round_mode", {"up", "down", "nearest"}));
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const DType to = to_ == DType::Undefined ? ctx.input(1).dtype() : to_;
    if (to == x.dtype()) return ctx.set_output(0, x);
    Tensor& y = ctx.output(0, to, x.shape());
    const ConvertLoop streamed = pays_to_stream(x.bytes() + y.bytes(), ctx.threads())
                                     ? OL_SIMD(ctx.isa(), find_convert_loop)(x.dtype(), to)
                                     : nullptr;
    ctx.parallel_for(x.size(), [&](int64_t begin, int64_t end) {
      if (streamed) return convert_streaming(ctx.isa(), streamed, x, y, begin, end);
      convert(x.dtype(), x.raw() + begin * x.item_size(), to, y.raw() + begin * y.item_size(),
              end - begin, ctx.isa(), options_);
    });
  }

 private:
  DType to_ = DType::Undefined;  // CastLike takes it from its second input.
  ConvertOptions options_;
};

void run_bit_cast(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const DType to = to_dtype(ctx.node().get_int("to"));
  OL_CHECK(bit_width(to) == bit_width(x.dtype()), x.dtype(), " and ", to, " differ in width");
  ctx.set_output(0, x.reinterpreted(to));
}

OL_REGISTER(KernelDef("Cast", 6).types(kAllTypes - kComplex).parallel().create<Cast>());
OL_REGISTER(KernelDef("CastLike", 15).types(kAllTypes - kComplex).parallel().create<Cast>());
OL_REGISTER(KernelDef("BitCast", 26).types(kAllTypes - DType::String).run(run_bit_cast));

}  // namespace
}  // namespace onnx_light
