// Depthwise convolution by the usual kernels. Neighbouring windows overlap, so a pixel is loaded
// once for all of them.
#include "kernels/convolution/channels_last/vectors.h"

namespace onnx_light::OL_ISA {
namespace {

template <int Kernel, int Stride>
class StripFilter {
 public:
  static void run(const Sweep& s, const PixelStrip& strip, const float* weights,
                  const PixelResults& results) {
    const ResultWriter writer(results);
    const int64_t channels = s.channels, pitch = (channels + kWidth - 1) / kWidth * kWidth;
    for (int64_t row = strip.row; row < strip.row + strip.rows; ++row) {
      Line lines[kTallestStripKernel];
      locate(s, strip, row, lines);
      const int64_t pixel = (strip.image * s.rows.output + row) * s.columns.output + strip.column;
      const Row job{lines, s.rows.kernel, weights,          results.bias,
                    pitch, channels,      pixel * channels, strip.columns};
      int64_t c = 0;
      for (; c + kVectors * kWidth <= channels; c += kVectors * kWidth) {
        filter<kVectors, false>(job, c, writer);
      }
      for (; c < channels; c += kWidth) filter<1, true>(job, c, writer);
    }
  }

 private:
  static constexpr int kVectors = kVectorRegisters / 16;
  static constexpr int kRead = (kStripWidth - 1) * Stride + Kernel;

  struct Line {
    const float* at[(kRead + 7) / 8 * 8];
  };
  struct Row {
    const Line* lines;
    int64_t height;
    const float *weights, *bias;
    int64_t pitch, channels, target, pixels;
  };

  OL_INLINE static void locate(const Sweep& s, const PixelStrip& strip, int64_t row, Line* lines) {
    const int64_t pixel_bytes = s.channels * sizeof(float);
    const Longs padding = splat(reinterpret_cast<int64_t>(s.padding));
    for (int lane = 0; lane < kRead; lane += kLanes<int64_t>) {
      const Longs columns = iota<int64_t>() + (s.columns.start + strip.column * Stride + lane);
      const Longs in_first_row = reinterpret_cast<int64_t>(s.x) + columns * pixel_bytes;
      const auto has_column = is_inside(columns, s.columns.input);
      int64_t at = s.rows.start + row * s.rows.stride;
      _Pragma("GCC unroll 1") for (int64_t i = 0; i < s.rows.kernel; ++i, at += s.rows.dilation) {
        const int64_t down = (strip.image * s.rows.input + at) * s.columns.input * pixel_bytes;
        Longs chosen = padding;
        if (at >= 0 && at < s.rows.input) chosen = has_column ? in_first_row + down : padding;
        __builtin_memcpy(lines[i].at + lane, &chosen, sizeof chosen);
      }
    }
  }

  template <int Vectors, bool MayBePartial>
  OL_INLINE static void filter(const Row& row, int64_t channel, const ResultWriter& writer) {
    const int64_t count =
        MayBePartial && row.channels - channel < kWidth ? row.channels - channel : kWidth;
    Floats sums[kStripWidth][Vectors];
    OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
      const Floats bias = load(row.bias + channel + v * kWidth);
      OL_UNROLLED for (int i = 0; i < kStripWidth; ++i) sums[i][v] = bias;
    }
    const float* weights = row.weights + channel;
    const Line* line = row.lines;
    do {
      Floats w[Kernel][Vectors];
      OL_UNROLLED for (int tap = 0; tap < Kernel; ++tap, weights += row.pitch) {
        OL_UNROLLED for (int v = 0; v < Vectors; ++v) w[tap][v] = load(weights + v * kWidth);
      }
      _Pragma("GCC unroll 32") for (int column = 0; column < kRead; ++column) {
        OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
          const float* source = line->at[column] + channel + v * kWidth;
          Floats x = MayBePartial ? load_partial(source, count) : load(source);
          keep_in_register(x);
          OL_UNROLLED for (int i = 0; i < kStripWidth; ++i) {
            const int tap = column - i * Stride;
            if (tap >= 0 && tap < Kernel) sums[i][v] = fma(x, w[tap][v], sums[i][v]);
          }
        }
      }
    } while (++line < row.lines + row.height);
    int64_t target = row.target + channel;
    OL_UNROLLED for (int i = 0; i < kStripWidth; ++i, target += row.channels) {
      if (i == row.pixels) break;
      OL_UNROLLED for (int v = 0; v < Vectors; ++v) {
        writer.write(target + v * kWidth, sums[i][v], count);
      }
    }
  }

  // Or else the compiler loads it again for each product.
  OL_INLINE static void keep_in_register([[maybe_unused]] Floats& x) {
#if defined(__AVX512F__) || (defined(__AVX2__) && OL_VECTOR_BYTES == 32)
    asm("" : "+v"(x));
#endif
  }
};

}  // namespace

StripLoop strip_loop(const Sweep& s) {
  const int64_t kernel = s.columns.kernel, stride = s.columns.stride;
  if (s.columns.dilation != 1 || s.rows.kernel > kTallestStripKernel) return nullptr;
  if (kernel == 3 && stride == 1) return StripFilter<3, 1>::run;
  if (kernel == 3 && stride == 2) return StripFilter<3, 2>::run;
  if (kernel == 5 && stride == 1) return StripFilter<5, 1>::run;
  if (kernel == 5 && stride == 2) return StripFilter<5, 2>::run;
  if (kernel == 7 && stride == 1) return StripFilter<7, 1>::run;
  return nullptr;
}

}  // namespace onnx_light::OL_ISA
