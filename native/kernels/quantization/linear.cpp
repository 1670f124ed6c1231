// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "kernels/quantization/codes.h"
#include "kernels/quantization/linear_loops.h"
#include "kernels/shape/arguments.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

constexpr int64_t kChunk = 1024;  // Floats, in the first-level cache.
constexpr TypeSet kIntegerCodes =
    DType::Int8 | DType::UInt8 | DType::Int16 | DType::UInt16 | kTinyIntegers;
constexpr TypeSet kCodes = kIntegerCodes | (kTinyFloats - DType::Float8E8M0);
constexpr TypeSet kReals = kHalves | DType::Float;

// Which scale and zero point each element has: per tensor, per axis or per block.
class Granularity {
 public:
  Granularity(const Context& ctx, const Tensor& scale, const Tensor* zero)
      : scale_(ctx.cast(scale, DType::Float)),
        zero_(zero ? ctx.cast(*zero, DType::Float) : Tensor::zeros(DType::Float, scale.shape())),
        inner_(ctx.input(0).size()) {
    OL_CHECK(zero_.shape() == scale.shape() || (zero_.size() == 1 && scale.size() == 1),
             "the zero point has shape ", zero_.shape(), " and the scale ", scale.shape());
    if (scale.size() == 1) return;
    const Shape& shape = ctx.input(0).shape();
    const int64_t axis = normalize_axis(ctx.node().get_int("axis", 1), shape.size());
    const int64_t block = ctx.node().get_int("block_size", 0);
    OL_CHECK(block >= 0, "block_size cannot be ", block);
    extent_ = shape[axis];
    inner_ = shape.product(axis + 1, shape.size());
    Shape expected = {extent_};
    if (block > 0) {
      block_ = std::min(block, extent_);
      expected = shape;
      expected[axis] = blocks_ = ceil_div(extent_, block);
    }
    OL_CHECK(scale.shape() == expected, "the scale must be a scalar or of shape ", expected,
             ", not ", scale.shape());
  }

  // Calls body(offset, count, scaling) for the runs of the elements [first, first + count).
  template <class Body>
  void for_each_run(int64_t first, int64_t count, Body body) const {
    // In a row, parameters follow each other, and each serves `period` elements.
    const bool along_axis = block_ == 0 || inner_ == 1;
    const int64_t row_length = along_axis ? extent_ * inner_ : inner_;
    const int64_t period = block_ == 0 ? inner_ : along_axis ? block_ : 1;
    for (int64_t done = 0; done < count;) {
      const int64_t row = (first + done) / row_length, column = (first + done) % row_length;
      int64_t index = column / period;
      if (block_) {
        index += along_axis ? row * blocks_
                            : (row / extent_ * blocks_ + row % extent_ / block_) * inner_;
      }
      int64_t length = std::min(row_length - column, count - done);
      if (column % period) length = std::min(length, period - column % period);
      body(done, length, Scaling{scale_.raw<float>() + index, zero_.raw<float>() + index, period});
      done += length;
    }
  }

 private:
  Tensor scale_, zero_;
  int64_t extent_ = 1, inner_, block_ = 0, blocks_ = 0;
};

template <class Body>
void for_each_chunk(int64_t begin, int64_t end, Body body) {
  for (; begin < end; begin += kChunk) body(begin, std::min(kChunk, end - begin));
}

void round_to(DType precision, float* values, int64_t count, Isa isa) {
  if (precision == DType::Float) return;
  uint16_t narrow[kChunk];
  convert(DType::Float, values, precision, narrow, count, isa);
  convert(precision, narrow, DType::Float, values, count, isa);
}

// Divides in `precision`, and rounds to any type of code.
void quantize_chunk(const Context& ctx, const Granularity& granularity, DType precision,
                    int64_t first, int64_t count, Tensor& y) {
  const Tensor& x = ctx.input(0);
  const Isa isa = ctx.isa();
  float values[kChunk], quotients[kChunk];
  const float* in = x.raw<float>() + (x.dtype() == DType::Float ? first : 0);
  if (x.dtype() != DType::Float || precision != DType::Float) {
    convert(x.dtype(), element_at(x, first), DType::Float, values, count, isa);
    if (x.dtype() != precision) round_to(precision, values, count, isa);
    in = values;
  }
  const bool to_integers = kIntegerCodes.contains(y.dtype());
  char* out = element_at(y, first);
  const int64_t size = y.item_size();
  granularity.for_each_run(first, count, [&](int64_t at, int64_t length, Scaling scaling) {
    if (to_integers && precision == DType::Float) {
      return OL_SIMD(isa, quantize)(in + at, scaling, y.dtype(), out + at * size, length);
    }
    OL_SIMD(isa, divide_by_scale)(in + at, scaling, quotients + at, length);
    round_to(precision, quotients + at, length, isa);
    if (!to_integers)
      return OL_SIMD(isa, add_zero_point)(quotients + at, scaling, values + at, length);
    std::fill_n(values + at, length, 1.0f);  // Divided already.
    scaling.scale = values + at;
    OL_SIMD(isa, quantize)(quotients + at, scaling, y.dtype(), out + at * size, length);
  });
  if (to_integers) return;
  const ConvertOptions options = {.saturate = ctx.node().get_int("saturate", 1) != 0};
  convert(DType::Float, values, y.dtype(), out, count, isa, options);
}

DType type_attribute(const Context& ctx, std::string_view name, DType fallback) {
  const int64_t number = ctx.node().get_int(name, 0);
  return number ? to_dtype(number) : fallback;
}

void run_quantize(Context& ctx) {
  const Tensor *scale = &ctx.input(1), *zero = ctx.optional_input(2);
  const DType type = type_attribute(ctx, "output_dtype", zero ? zero->dtype() : DType::UInt8);
  OL_CHECK(kCodes.contains(type), "cannot quantise to ", type);
  OL_CHECK(!zero || zero->dtype() == type, "the zero point is not of type ", type);
  const DType precision = type_attribute(
      ctx, "precision", kReals.contains(scale->dtype()) ? scale->dtype() : DType::Float);
  if (!kReals.contains(precision)) unsupported("a precision of ", precision);
  if (kQuantizedBytes.contains(type) && ctx.input(0).dtype() == DType::Float &&
      precision == DType::Float && scale->dtype() == DType::Float && scale->size() == 1) {
    return ctx.set_output(0, Quantization::of(ctx, 1, type).quantize(ctx, ctx.input(0)));
  }
  const Granularity granularity(ctx, ctx.cast(*scale, precision), zero);
  Tensor& y = ctx.output(0, type, ctx.input(0).shape());
  ctx.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    for_each_chunk(begin, end, [&](int64_t first, int64_t count) {
      quantize_chunk(ctx, granularity, precision, first, count, y);
    });
  });
}

void dequantize_chunk(const Context& ctx, const Granularity& granularity, int64_t first,
                      int64_t count, float* reals) {
  const Tensor& x = ctx.input(0);
  float widened[kChunk];
  DType type = x.dtype();
  const char* in = element_at(x, first);
  if (type != DType::UInt8 && type != DType::Int8) {
    const DType wide = kTinyIntegers.contains(type) ? DType::Int8 : DType::Float;
    convert(type, in, wide, widened, count, ctx.isa());
    type = wide, in = reinterpret_cast<const char*>(widened);
  }
  const auto loop = OL_SIMD(ctx.isa(), dequantize);
  const int64_t size = item_size(type);
  granularity.for_each_run(first, count, [&](int64_t at, int64_t length, Scaling scaling) {
    loop(type, in + at * size, scaling, reals + at, length);
  });
}

void run_dequantize(Context& ctx) {
  const Tensor &x = ctx.input(0), &scale = ctx.input(1);
  if (ctx.has_input(2)) require_same_type(x, ctx.input(2), "the zero point");
  const DType type = type_attribute(ctx, "output_dtype", scale.dtype());
  OL_CHECK(kReals.contains(type), "cannot dequantise to ", type);
  const Granularity granularity(ctx, scale, ctx.optional_input(2));
  Tensor& y = ctx.output(0, type, x.shape());
  ctx.parallel_for(y.size(), [&](int64_t begin, int64_t end) {
    for_each_chunk(begin, end, [&](int64_t first, int64_t count) {
      float staged[kChunk];
      float* reals = type == DType::Float ? y.raw<float>() + first : staged;
      dequantize_chunk(ctx, granularity, first, count, reals);
      if (reals != staged) return;
      convert(DType::Float, staged, type, element_at(y, first), count, ctx.isa());
    });
  });
}

void run_dynamic_quantize(Context& ctx) {
  const Quantization found = Quantization::covering(ctx, ctx.input(0));
  ctx.set_output(0, found.quantize(ctx, ctx.input(0)));
  ctx.set_output(1, Tensor::scalar(DType::Float, found.scale));
  ctx.set_output(2, Tensor::scalar(DType::UInt8, found.zero_point));
}

OL_REGISTER(
    KernelDef("QuantizeLinear", 10).types(kReals | DType::Int32).parallel().run(run_quantize));
OL_REGISTER(
    KernelDef("DequantizeLinear", 10).types(kCodes | DType::Int32).parallel().run(run_dequantize));
// Under these names, onnxruntime's quantiser gives 4-bit and 16-bit codes to older opsets.
OL_REGISTER(KernelDef("QuantizeLinear", 1)
                .domain("com.microsoft")
                .types(DType::Float | DType::Float16)
                .parallel()
                .run(run_quantize));
OL_REGISTER(KernelDef("DequantizeLinear", 1)
                .domain("com.microsoft")
                .types(kIntegerCodes | DType::Int32)
                .parallel()
                .run(run_dequantize));
OL_REGISTER(KernelDef("DynamicQuantizeLinear", 11)
                .types(DType::Float)
                .parallel()
                .run(run_dynamic_quantize));

}  // namespace
}  // namespace onnx_light
