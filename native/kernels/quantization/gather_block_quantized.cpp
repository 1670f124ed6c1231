// com.microsoft.GatherBlockQuantized: Gather from a table that is quantised in blocks.
#include <algorithm>

#include "core/convert.h"
#include "kernels/quantization/block_weights.h"
#include "kernels/quantization/linear_loops.h"

namespace onnx_light {
namespace {

enum Input { kData, kIndices, kScales, kZeroPoints };
constexpr TypeSet kFloatCodes = kFloat8s | DType::Float4E2M1;

// Seen as rows along its last axis.
class QuantizedTable {
 public:
  explicit QuantizedTable(const Context& ctx)
      : data_(ctx.input(kData)),
        scales_(ctx.input(kScales)),
        zeros_(ctx.optional_input(kZeroPoints)),
        isa_(ctx.isa()),
        shape_(data_.shape()),
        axis_(normalize_axis(ctx.node().get_int("quantize_axis", 1), data_.rank())),
        block_(ctx.node().get_int("block_size", 128)) {
    const bool has_floats = kFloatCodes.contains(data_.dtype());
    if (data_.dtype() == DType::UInt8) {
      const int64_t bits = ctx.node().get_int("bits", 4);
      OL_CHECK(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, not ", bits);
      bits_ = bits;
      shape_.back() = checked_mul(shape_.back(), 8 / bits);
    }
    OL_CHECK((block_ >= 16 && (block_ & (block_ - 1)) == 0) || (has_floats && block_ == 0),
             "block_size must be a power of two, and at least 16, not ", block_);
    if (block_ == 0) block_ = std::max<int64_t>(1, shape_[axis_]);
    Shape expected = shape_;
    expected[axis_] = ceil_div(shape_[axis_], block_);
    for (int64_t i = 0; has_floats && i < std::min(expected.size(), scales_.rank()); ++i) {
      if (i != axis_ && scales_.dim(i) == 1) expected[i] = 1;
    }
    OL_CHECK(kFloats.contains(scales_.dtype()) && scales_.shape() == expected,
             "scales must be floats of the shape ", expected, ", not ", scales_.dtype(), " of ",
             scales_.shape());
    if (!zeros_) return;
    OL_CHECK(!has_floats, data_.dtype(), " data takes no zero points");
    if (bits_) expected.back() = ceil_div(expected.back() * bits_, 8);
    OL_CHECK(zeros_->dtype() == data_.dtype() && zeros_->shape() == expected,
             "zero_points must be ", data_.dtype(), " of the shape ", expected, ", not ",
             zeros_->dtype(), " of ", zeros_->shape());
  }

  const Shape& shape() const { return shape_; }
  int64_t scratch_size() const { return 3 * shape_.back(); }

  void dequantize_row(int64_t row, float* scratch, float* y) const {
    const int64_t length = shape_.back(), count = scales_.dim(-1), at = parameter_row(row);
    float *codes = scratch, *scales = scratch + length, *zeros = scales + length;
    read_row(data_, row, length, codes);
    convert(scales_.dtype(), scales_.raw() + at * count * scales_.item_size(), DType::Float, scales,
            count, isa_);
    zeros_ ? read_row(*zeros_, at, count, zeros)
           : void(std::fill_n(zeros, count, bits_ ? 1 << (bits_ - 1) : 0));
    const int64_t period = axis_ == shape_.size() - 1 ? block_ : count == 1 ? length : 1;
    OL_SIMD(isa_, dequantize)(DType::Float, codes, {scales, zeros, period}, y, length);
  }

 private:
  int64_t parameter_row(int64_t row) const {
    int64_t result = 0, stride = 1;
    for (int64_t i = shape_.size() - 2; i >= 0; row /= shape_[i], stride *= scales_.dim(i--)) {
      if (scales_.dim(i) > 1) result += row % shape_[i] / (i == axis_ ? block_ : 1) * stride;
    }
    return result;
  }

  void read_row(const Tensor& from, int64_t row, int64_t count, float* target) const {
    const uint8_t* bytes = from.raw<uint8_t>() + row * from.dim(-1);
    if (bits_ == 0 || bits_ == 8) {
      return convert(from.dtype(), bytes, DType::Float, target, count, isa_);
    }
    for (int64_t i = 0; i < count; ++i) target[i] = packed_value(bytes, i, bits_);
  }

  const Tensor &data_, &scales_, *zeros_;
  Isa isa_;
  Shape shape_;  // Counting codes, not bytes.
  int64_t axis_, block_;
  int bits_ = 0;  // Of UINT8 data, which alone is packed.
};

void run_gather_block_quantized(Context& ctx) {
  const QuantizedTable table(ctx);
  const Shape& from = table.shape();
  const int64_t axis = normalize_axis(ctx.node().get_int("gather_axis", 0), from.size());
  OL_CHECK((DType::Int32 | DType::Int64).contains(ctx.input(kIndices).dtype()),
           "indices must be INT32 or INT64, not ", ctx.input(kIndices).dtype());
  const Tensor indices = ctx.cast(ctx.input(kIndices), DType::Int64);
  Shape shape = from.slice(0, axis);
  shape.append(indices.shape());
  shape.append(from.slice(axis + 1, from.size()));
  // An index that is out of range gives zeros.
  Tensor y = Tensor::zeros(DType::Float, shape);
  const int64_t extent = from[axis], length = from.back(), count = indices.size();
  const auto position = [&](int64_t i) {
    const int64_t index = indices.raw<int64_t>()[i];
    return index < -extent || index >= extent ? -1 : index < 0 ? index + extent : index;
  };
  const bool gathers_rows = axis < from.size() - 1;
  const int64_t width = gathers_rows ? length : count;
  const int64_t inner = gathers_rows ? from.product(axis + 1, from.size() - 1) : 1;
  const int64_t rows = y.size() && length ? y.size() / width : 0;
  ctx.parallel_for(rows, length, [&](int64_t begin, int64_t end) {
    Scratch<float> scratch(table.scratch_size()), whole(length);
    for (int64_t row = begin; row < end; ++row) {
      float* out = y.raw<float>() + row * width;
      if (!gathers_rows) {
        table.dequantize_row(row, scratch.data(), whole.data());
        for (int64_t i = 0; i < count; ++i) out[i] = position(i) < 0 ? 0 : whole[position(i)];
      } else if (const int64_t at = position(row / inner % count); at >= 0) {
        table.dequantize_row((row / inner / count * extent + at) * inner + row % inner,
                             scratch.data(), out);
      }
    }
  });
  ctx.set_output(0, ctx.cast(y, ctx.input(kScales).dtype()));
}

OL_REGISTER(KernelDef("GatherBlockQuantized", 1)
                .domain("com.microsoft")
                .types(DType::UInt8 | DType::Int4 | DType::UInt4 | kFloatCodes)
                .parallel()
                .run(run_gather_block_quantized));

}  // namespace
}  // namespace onnx_light
