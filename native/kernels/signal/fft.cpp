// Stockham's self-sorting passes for small prime factors, and Bluestein's method for large ones.
#include "kernels/signal/fft.h"

namespace onnx_light {
namespace {

// A pass costs in proportion to its radix. Around here, three longer transforms become cheaper.
constexpr int kLargestRadix = 61;

Complex times_minus_i(Complex a) { return {a.im, -a.re}; }

int64_t next_radix(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

int64_t working_size(int64_t length) {
  int64_t rest = length;
  while (const int64_t radix = next_radix(rest)) rest /= radix;
  if (rest == 1) return length;
  int64_t size = 1;
  while (size < checked_mul(length, 2) - 1) size = checked_mul(size, 2);
  return size;
}

// The transform of `radix` numbers, in place. Radix is 0 where it is known only at run time. The
// k-th root of unity of that order is roots[k * step].
template <int Radix>
[[gnu::always_inline]] inline void butterfly(Complex* v, int radix, const Complex* roots,
                                             int64_t step) {
  if constexpr (Radix == 2) {
    const Complex sum = v[0] + v[1];
    v[1] = v[0] - v[1], v[0] = sum;
  } else if constexpr (Radix == 4) {
    const Complex a = v[0] + v[2], b = v[0] - v[2], c = v[1] + v[3], d = times_minus_i(v[1] - v[3]);
    v[0] = a + c, v[1] = b + d, v[2] = a - c, v[3] = b - d;
  } else {
    constexpr int kHalf = (Radix ? Radix : kLargestRadix) / 2;
    Complex sums[kHalf], differences[kHalf];
    const Complex first = v[0];
#pragma GCC unroll 2
    for (int j = 0; j < radix / 2; ++j) {
      sums[j] = v[j + 1] + v[radix - 1 - j], differences[j] = v[j + 1] - v[radix - 1 - j];
      v[0] = v[0] + sums[j];
    }
#pragma GCC unroll 2
    for (int k = 1; k <= radix / 2; ++k) {
      Complex even = first, odd = {0, 0};
#pragma GCC unroll 2
      for (int j = 0, power = k; j < radix / 2; ++j, power += power + k < radix ? k : k - radix) {
        even = even + sums[j] * roots[power * step].re;
        odd = odd + differences[j] * roots[power * step].im;
      }
      v[k] = even - times_minus_i(odd), v[radix - k] = even + times_minus_i(odd);
    }
  }
}

// Splits each of `stride` interleaved transforms into `radix` transforms of `length`.
template <int Radix>
void pass(int given_radix, int64_t length, int64_t stride, const Complex* __restrict roots,
          const Complex* __restrict x, Complex* __restrict y) {
  const int radix = Radix ? Radix : given_radix;
  const int64_t step = length * stride;
  Complex v[Radix ? Radix : kLargestRadix];
  for (int64_t first = 0; first < step; first += stride, y += radix * stride) {
    for (int64_t q = 0; q < stride; ++q) {
#pragma GCC unroll 5
      for (int j = 0; j < radix; ++j) v[j] = x[first + q + j * step];
      butterfly<Radix>(v, radix, roots, step);
      y[q] = v[0];
#pragma GCC unroll 5
      for (int k = 1; k < radix; ++k) y[q + k * stride] = first ? v[k] * roots[first * k] : v[k];
    }
  }
}

}  // namespace

// Each is the product of two of about 2 sqrt(n) roots that are computed directly.
Scratch<Complex> unit_roots(int64_t n) {
  Scratch<Complex> roots(n);
  const auto root = [n](int64_t k) -> Complex {
    const double angle = 0x1.921fb54442d18p2 * k / n;
    return {__builtin_cos(angle), -__builtin_sin(angle)};
  };
  const int64_t fine = __builtin_ceil(__builtin_sqrt(n));
  for (int64_t k = 0; k < fine; ++k) roots[k] = root(k);
  for (int64_t first = fine; first < n; first += fine) {
    const Complex coarse = root(first);
    for (int64_t k = 0; k < std::min(fine, n - first); ++k) roots[first + k] = coarse * roots[k];
  }
  return roots;
}

Fft::Fft(int64_t length)
    : length_(length),
      size_(working_size(length)),
      roots_(unit_roots(size_)),
      chirp_(size_ == length ? 0 : length),
      chirp_spectrum_(size_ == length ? 0 : size_) {
  if (size_ == length) return;
  const Scratch<Complex> half_roots = unit_roots(2 * length);
  Scratch<Complex> filter(size_), spare(size_);
  std::fill_n(filter.data(), size_, Complex{0, 0});
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
    chirp_[k] = half_roots[square];
    filter[k] = filter[(size_ - k) % size_] = conjugate(chirp_[k]);
  }
  const Complex* spectrum = by_factors(filter.data(), spare.data());
  for (int64_t k = 0; k < size_; ++k) chirp_spectrum_[k] = spectrum[k] * (1.0 / size_);
}

Complex* Fft::by_factors(Complex* data, Complex* spare) const {
  for (int64_t length = size_, stride = 1; length > 1; std::swap(data, spare)) {
    const int radix = next_radix(length);
    length /= radix;
    const auto run = radix == 4   ? pass<4>
                     : radix == 2 ? pass<2>
                     : radix == 3 ? pass<3>
                     : radix == 5 ? pass<5>
                                  : pass<0>;
    run(radix, length, stride, roots_.data(), data, spare);
    stride *= radix;
  }
  return data;
}

Complex* Fft::transform(Complex* data, Complex* spare) const {
  if (size_ == length_) return by_factors(data, spare);
  for (int64_t k = 0; k < length_; ++k) data[k] = data[k] * chirp_[k];
  std::fill(data + length_, data + size_, Complex{0, 0});
  Complex* product = by_factors(data, spare);
  for (int64_t k = 0; k < size_; ++k) product[k] = conjugate(product[k] * chirp_spectrum_[k]);
  Complex* result = by_factors(product, product == data ? spare : data);
  for (int64_t k = 0; k < length_; ++k) result[k] = conjugate(result[k]) * chirp_[k];
  return result;
}

RealFft::RealFft(int64_t length)
    : length_(length),
      fft_(length % 2 ? length : length / 2),
      roots_(unit_roots(length % 2 ? 0 : length)) {}

Complex* RealFft::transform(const double* signal, Complex* buffer, Complex* spare) const {
  if (length_ % 2) {
    for (int64_t k = 0; k < length_; ++k) buffer[k] = {signal[k], 0};
    return fft_.transform(buffer, spare);
  }
  // The even samples go in as real parts and the odd ones as imaginary parts; symmetry parts them.
  const int64_t half = length_ / 2;
  __builtin_memcpy(buffer, signal, length_ * sizeof(double));
  Complex* bins = fft_.transform(buffer, spare);
  bins[half] = {bins[0].re - bins[0].im, 0};
  bins[0] = {bins[0].re + bins[0].im, 0};
  for (int64_t k = 1; 2 * k <= half; ++k) {
    const Complex a = bins[k] * 0.5, b = conjugate(bins[half - k]) * 0.5;
    const Complex even = a + b, odd = times_minus_i(a - b) * roots_[k];
    bins[k] = even + odd, bins[half - k] = conjugate(even - odd);
  }
  return bins;
}

}  // namespace onnx_light
