#include "ops/signal/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace headrace {
namespace {

/// A factor costs each element that many multiply-adds, and the two transforms of a convolution
/// take about as many as this.
constexpr std::int64_t largest_direct_factor = 47;

/// The length that KISS FFT is to transform.
std::int64_t planned_length(std::int64_t length) {
  std::int64_t rest = length;
  for (std::int64_t factor = 2; factor <= largest_direct_factor; ++factor) {
    while (rest % factor == 0) {
      rest /= factor;
    }
  }
  return rest == 1
             ? length
             : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
}

}  // namespace

Fft::Fft(std::int64_t length, bool is_inverse) : plan_(planned_length(length), is_inverse) {
  const std::int64_t padded = planned_length(length);
  if (padded == length) {
    return;
  }

  // The angle is pi * index^2 / length. The square is kept below a full turn, where it is exact.
  const double unit = (is_inverse ? 1 : -1) * std::numbers::pi / static_cast<double>(length);
  std::vector<Complex> taps(padded);
  chirp_.resize(length);

  for (std::int64_t index = 0, square = 0; index < length; ++index) {
    chirp_[index] = std::polar(1.0, unit * static_cast<double>(square));
    taps[index] = std::conj(chirp_[index]) / static_cast<double>(padded);
    taps[(padded - index) % padded] = taps[index];
    square = (square + 2 * index + 1) % (2 * length);
  }

  filter_.resize(padded);
  plan_.transform(taps.data(), filter_.data());
}

std::int64_t Fft::most_numbers(std::int64_t length) {
  const std::int64_t padded = planned_length(length);
  return padded == length ? length : length + 4 * padded;
}

void Fft::transform(const Complex* signal, Complex* spectrum, Complex* scratch) const {
  if (chirp_.empty()) {
    plan_.transform(signal, spectrum);
    return;
  }

  const std::int64_t length = std::ssize(chirp_);
  const std::int64_t padded = std::ssize(filter_);
  Complex* first = scratch;
  Complex* second = scratch + padded;

  std::transform(signal, signal + length, chirp_.begin(), first, std::multiplies());
  std::fill(first + length, first + padded, Complex());
  plan_.transform(first, second);
  std::transform(second, second + padded, filter_.begin(), second, std::multiplies());

  // A second transform in the same direction undoes the first, but for the order.
  plan_.transform(second, first);
  for (std::int64_t index = 0; index < length; ++index) {
    spectrum[index] = first[(padded - index) % padded] * chirp_[index];
  }
}

}  // namespace headrace
