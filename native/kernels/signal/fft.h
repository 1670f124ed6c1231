// The fast Fourier transform of any length. It works in double, so that a bin of a float spectrum
// is accurate relative to itself, and not only relative to the largest bin.
#pragma once

#include "core/tensor.h"

namespace onnx_light {

struct Complex {
  double re, im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
inline Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
inline Complex conjugate(Complex a) { return {a.re, -a.im}; }

// exp(-2 pi i k / n), for k from 0 to n - 1.
Scratch<Complex> unit_roots(int64_t n);

// The forward transform of one positive length. Threads may share it.
class Fft {
 public:
  explicit Fft(int64_t length);

  // How many numbers each of the two buffers must hold.
  int64_t buffer_size() const { return size_; }
  // Takes the signal in `data`, overwrites both buffers, and returns the one with the spectrum.
  Complex* transform(Complex* data, Complex* spare) const;

 private:
  Complex* by_factors(Complex* data, Complex* spare) const;

  // A length with a large prime factor is done as a convolution of a longer, smooth size.
  int64_t length_, size_;
  Scratch<Complex> roots_, chirp_, chirp_spectrum_;
};

// The same for a real signal, at half the cost if the length is even.
class RealFft {
 public:
  explicit RealFft(int64_t length);

  int64_t buffer_size() const { return std::max(fft_.buffer_size(), length_); }
  // `signal` has `length` values. The result has the bins up to length / 2.
  Complex* transform(const double* signal, Complex* buffer, Complex* spare) const;

 private:
  int64_t length_;
  Fft fft_;
  Scratch<Complex> roots_;
};

}  // namespace onnx_light
