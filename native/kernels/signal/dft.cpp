// DFT, and STFT, which is the DFT of overlapping, windowed frames.
#include "core/kernel.h"
#include "kernels/reduction/axis_split.h"
#include "kernels/signal/fft.h"

namespace onnx_light {
namespace {

// Positions and strides count samples, each of one or two numbers.
struct Job {
  int64_t length;     // Of the transform.
  int64_t available;  // Samples that a line of the input has; zeros follow them.
  bool inverse = false;
  const double* window = nullptr;
  AxisSplit output;
  FunctionRef<int64_t(int64_t line)> line_start;
};

// An inverse transform is the conjugate of the forward transform of the conjugate, over the length.
template <class T>
void write_line(const Job& job, int64_t line, const Complex* bins, int64_t known, Tensor& y) {
  const int64_t parts = y.dim(-1), step = job.output.inner * parts;
  const double scale = job.inverse ? 1.0 / job.length : 1, sign = job.inverse ? -scale : scale;
  T* out = y.raw<T>() + job.output.offset_of(line) * parts;
  for (int64_t k = 0; k < job.output.length; ++k, out += step) {
    const Complex bin = k < known ? bins[k] : conjugate(bins[job.length - k]);
    out[0] = bin.re * scale;
    if (parts == 2) out[1] = bin.im * sign;
  }
}

template <class T>
void transform_real(const Context& ctx, const Job& job, const T* x, Tensor& y) {
  const RealFft fft(job.length);
  const int64_t count = std::min(job.available, job.length);
  ctx.parallel_for(job.output.lines(), job.length, [&](int64_t begin, int64_t end) {
    Scratch<double> signal(job.length);
    Scratch<Complex> buffer(fft.buffer_size()), spare(fft.buffer_size());
    std::fill(signal.data() + count, signal.data() + job.length, 0);
    for (int64_t line = begin; line < end; ++line) {
      const T* in = x + job.line_start(line);
      for (int64_t i = 0; i < count; ++i) {
        signal[i] = in[i * job.output.inner] * (job.window ? job.window[i] : 1);
      }
      write_line<T>(job, line, fft.transform(signal.data(), buffer.data(), spare.data()),
                    job.length / 2 + 1, y);
    }
  });
}

template <class T>
void transform_complex(const Context& ctx, const Job& job, const T* x, Tensor& y) {
  const Fft fft(job.length);
  const bool is_half_spectrum = y.dim(-1) == 1;
  const int64_t count = std::min(job.available, is_half_spectrum ? job.length / 2 + 1 : job.length);
  ctx.parallel_for(job.output.lines(), job.length, [&](int64_t begin, int64_t end) {
    Scratch<Complex> buffer(fft.buffer_size()), spare(fft.buffer_size());
    Complex* data = buffer.data();
    for (int64_t line = begin; line < end; ++line) {
      const T* in = x + 2 * job.line_start(line);
      for (int64_t i = 0; i < count; ++i, in += 2 * job.output.inner) {
        data[i] = Complex{in[0], job.inverse ? -in[1] : in[1]} * (job.window ? job.window[i] : 1);
      }
      std::fill(data + count, data + job.length, Complex{0, 0});
      for (int64_t k = 1; is_half_spectrum && 2 * k < job.length; ++k)
        data[job.length - k] = conjugate(data[k]);
      write_line<T>(job, line, fft.transform(data, spare.data()), job.length, y);
    }
  });
}

void transform(Context& ctx, const Tensor& x, const Job& job, const Shape& shape) {
  Tensor& y = ctx.output(0, x.dtype(), shape);
  if (y.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    (x.dim(-1) == 1 ? transform_real<T> : transform_complex<T>)(ctx, job, x.raw<T>(), y);
  });
}

// Its shape without the last axis, which holds the parts of a number.
Shape sample_shape(const Tensor& x) {
  OL_CHECK(x.rank() >= 2 && (x.dim(-1) == 1 || x.dim(-1) == 2),
           "the signal needs a last axis of 1 (real) or 2 (complex), but has shape ", x.shape());
  return x.shape().slice(0, x.rank() - 1);
}

int64_t dft_axis(const Context& ctx, int64_t rank) {
  const int64_t given = ctx.opset() < 20   ? ctx.node().get_int("axis", 1)
                        : ctx.has_input(2) ? ctx.input(2).to_int()
                                           : -2;
  const int64_t axis = normalize_axis(given, rank);
  OL_CHECK(axis != rank - 1,
           "the last axis holds the parts of a number, and cannot be transformed");
  return axis;
}

void dft(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Shape shape = sample_shape(x);
  const int64_t axis = dft_axis(ctx, x.rank());
  const bool inverse = ctx.node().get_int("inverse", 0),
             onesided = ctx.node().get_int("onesided", 0);
  OL_CHECK(!onesided || x.dim(-1) == 1 + inverse, "a onesided ",
           inverse ? "inverse transform takes complex" : "forward transform takes real", " input");
  const AxisSplit input = AxisSplit::at(shape, axis);
  const int64_t length = ctx.has_input(1)      ? ctx.input(1).to_int()
                         : onesided && inverse ? 2 * (input.length - 1)
                                               : input.length;
  OL_CHECK(length > 0, "the length of the transform must be positive, not ", length);
  shape[axis] = onesided && !inverse ? length / 2 + 1 : length;
  const auto line_start = [&](int64_t line) { return input.offset_of(line); };
  const Job job = {.length = length,
                   .available = input.length,
                   .inverse = inverse,
                   .output = AxisSplit::at(shape, axis),
                   .line_start = line_start};
  shape.push_back(onesided && inverse ? 1 : 2);
  transform(ctx, x, job, shape);
}

void stft(Context& ctx) {
  Tensor x = ctx.input(0);
  // PyTorch's exporter leaves out the last axis of a real signal, and onnxruntime allows it.
  if (x.rank() == 2) x = x.reshaped({x.dim(0), x.dim(1), 1});
  const Shape signal = sample_shape(x);
  OL_CHECK(signal.size() == 2, "the signal must have two or three axes, not shape ", x.shape());
  const Tensor window = ctx.has_input(2) ? ctx.cast(ctx.input(2), DType::Double) : Tensor();
  const int64_t step = ctx.input(1).to_int();
  const int64_t length = ctx.has_input(3)   ? ctx.input(3).to_int()
                         : window.defined() ? window.size()
                                            : signal[1];
  OL_CHECK(step > 0, "frame_step must be positive, not ", step);
  OL_CHECK(length > 0 && length <= signal[1], "a frame of ", length,
           " samples does not fit a signal of ", signal[1]);
  OL_CHECK(!window.defined() || window.shape() == Shape{length}, "the window must have shape [",
           length, "], not ", window.shape());
  const int64_t frames = (signal[1] - length) / step + 1;
  const int64_t bins = ctx.node().get_int("onesided", 1) ? length / 2 + 1 : length;
  const auto line_start = [&](int64_t line) {
    return line / frames * signal[1] + line % frames * step;
  };
  const Job job = {.length = length,
                   .available = length,
                   .window = window.raw<double>(),
                   .output = {signal[0] * frames, bins, 1},
                   .line_start = line_start};
  transform(ctx, x, job, {signal[0], frames, bins, 2});
}

OL_REGISTER(
    KernelDef("DFT", 17).types(kFloats).widen(kHalves, DType::Float).parallel(4096).run(dft));
OL_REGISTER(
    KernelDef("STFT", 17).types(kFloats).widen(kHalves, DType::Float).parallel(4096).run(stft));

}  // namespace
}  // namespace onnx_light
