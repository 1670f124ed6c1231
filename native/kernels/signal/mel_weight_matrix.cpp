// MelWeightMatrix: a triangle for each mel bin, whose corners are evenly spaced on the mel scale.
#include "core/kernel.h"

namespace onnx_light {
namespace {

// Up to a factor, which cancels on the way back.
double to_mel(double hertz) { return __builtin_log1p(hertz / 700); }
double to_hertz(double mel) { return 700 * __builtin_expm1(mel); }

template <class T>
void draw_triangle(int64_t low, int64_t center, int64_t high, T* column, int64_t stride) {
  for (int64_t row = low; row < center; ++row)
    column[row * stride] = double(row - low) / (center - low);
  column[center * stride] = 1;
  for (int64_t row = center + 1; row < high; ++row)
    column[row * stride] = double(high - row) / (high - center);
}

void mel_weight_matrix(Context& ctx) {
  const int64_t bins = ctx.input(0).to_int(), length = ctx.input(1).to_int(),
                rate = ctx.input(2).to_int();
  const double lower = ctx.input(3).to_double(), upper = ctx.input(4).to_double();
  OL_CHECK(bins >= 0 && length >= 0 && rate > 0,
           "num_mel_bins and dft_length must not be negative, and sample_rate must be positive");
  OL_CHECK(lower >= 0 && lower <= upper, "the edges must rise from 0 Hz, but are ", lower, " and ",
           upper);
  const DType type = to_dtype(ctx.node().get_int("output_datatype", 1));
  const int64_t rows = length / 2 + 1;
  Tensor y = Tensor::zeros(type == DType::Double ? type : DType::Float, {rows, bins});
  // ONNX divides the range into bins + 2 steps, so the last corner stops short of the upper edge.
  const double start = to_mel(lower), step = (to_mel(upper) - start) / (bins + 2);
  const auto corner = [&](int64_t index) -> int64_t {
    const double hertz = index ? to_hertz(start + index * step) : lower;
    const double row = __builtin_floor((length + 1.0) * hertz / rate);
    OL_CHECK(row < rows + (index > bins), "an upper edge of ", upper,
             " Hz is beyond half the sample rate of ", rate);
    return row;
  };
  for (int64_t bin = 0; bin < bins; ++bin) {
    dispatch<float, double>(y.dtype(), [&]<class T>() {
      draw_triangle(corner(bin), corner(bin + 1), corner(bin + 2), y.raw<T>() + bin, bins);
    });
  }
  ctx.set_output(0, ctx.cast(y, type));
}

OL_REGISTER(
    KernelDef("MelWeightMatrix", 17).keyed_by_output().types(kNumbers).run(mel_weight_matrix));

}  // namespace
}  // namespace onnx_light
