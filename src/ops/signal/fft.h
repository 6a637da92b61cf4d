#pragma once

#include <complex>
#include <cstdint>
#include <kissfft.hh>
#include <vector>

namespace headrace {

using Complex = std::complex<double>;

/// A discrete Fourier transform of any length, in n log n time and without scaling.
///
/// KISS FFT takes time in proportion to the length's prime factors. Where one is large, Bluestein's
/// algorithm makes the transform a convolution, whose length is free to be a power of two.
class Fft {
 public:
  Fft(std::int64_t length, bool is_inverse);

  /// A bound on the numbers that an object holds, its scratch included.
  static std::int64_t most_numbers(std::int64_t length);

  /// The numbers of scratch that `transform` needs.
  std::int64_t scratch_size() const { return 2 * std::ssize(filter_); }

  /// Not for two threads at once: KISS FFT writes to memory of its own.
  void transform(const Complex* signal, Complex* spectrum, Complex* scratch) const;

 private:
  kissfft<double> plan_;

  /// Both are empty without Bluestein's algorithm. The signal is multiplied by the chirp, convolved
  /// with its conjugate, and multiplied again. The filter is the spectrum of that conjugate.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace headrace
