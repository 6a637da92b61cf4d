#include "onnx/block_evidence.h"

#include <array>
#include <bit>
#include <cmath>

// Where all sizes are multiples of 16, only the weights' values tell. Training, and the
// normalization that is folded in, give each filter a magnitude of its own.
//
// Sixteen filters are stored as rows of eight weights, one of each of eight filters. With blocks of
// 8, the first half of the rows belongs to the first eight filters. With blocks of 16, the even
// rows do. So the rows fall into four quarters, and the quarters that hold the same filters agree
// on which of them are the larger.

namespace headrace::onnx {
namespace {

constexpr std::size_t row_length = 8;

/// In standard deviations of a count of tossed coins. Chance gets there once in a billion files.
constexpr double least_significance = 6;

/// For each place in a row, the sum of a logarithm of the magnitudes.
using Quarter = std::array<std::int64_t, row_length>;

/// A sign test of whether quarters hold the same filters.
class Agreement {
 public:
  void compare(const Quarter& first, const Quarter& second) {
    // Places are two apart, since a diagonal of large weights lies in even and odd rows by turns.
    for (const std::size_t place : {0, 1, 4, 5}) {
      if (first[place] != first[place + 2] && second[place] != second[place + 2]) {
        lead_ += (first[place] < first[place + 2]) == (second[place] < second[place + 2]) ? 1 : -1;
        ++votes_;
      }
    }
  }

  double significance() const { return votes_ == 0 ? 0 : lead_ / std::sqrt(votes_); }

 private:
  double lead_ = 0;
  double votes_ = 0;
};

/// By the half of the rows, and then by whether a row is odd.
std::array<Quarter, 4> quarters_of(std::span<const float> filters) {
  const std::size_t rows = filters.size() / row_length;

  std::array<Quarter, 4> quarters{};
  for (std::size_t row = 0; row < rows; ++row) {
    Quarter& quarter = quarters[(row < rows / 2 ? 0 : 2) + row % 2];
    for (std::size_t place = 0; place < row_length; ++place) {
      // A float's bits grow as its logarithm does, which a few large weights do not sway.
      quarter[place] += std::bit_cast<std::int32_t>(std::abs(filters[row * row_length + place]));
    }
  }
  return quarters;
}

}  // namespace

void BlockEvidence::prove(std::int64_t block_size) {
  is_contradicted_ = is_contradicted_ || proved_.value_or(block_size) != block_size ||
                     (block_size != 8 && block_size != 16);
  proved_ = block_size;
}

void BlockEvidence::add_filters(const Tensor& weights) {
  if (weights.shape()[0] % 16 != 0) {
    prove(8);
  }

  // Filters of one weight are stored alike at both sizes.
  if (weights.element_count() > weights.shape()[0]) {
    filters_.push_back(&weights);
  }
}

std::optional<std::int64_t> BlockEvidence::block_size() const {
  if (is_contradicted_) {
    return std::nullopt;
  }
  if (proved_ || filters_.empty()) {
    return proved_.value_or(8);
  }

  Agreement by_halves;
  Agreement by_turns;
  for (const Tensor* tensor : filters_) {
    const std::span weights = tensor->values<const float>();
    const std::size_t count = weights.size() / tensor->shape()[0] * 16;

    for (std::size_t first = 0; first < weights.size(); first += count) {
      const std::array<Quarter, 4> quarters = quarters_of(weights.subspan(first, count));
      by_halves.compare(quarters[0], quarters[1]);
      by_halves.compare(quarters[2], quarters[3]);
      by_turns.compare(quarters[0], quarters[2]);
      by_turns.compare(quarters[1], quarters[3]);
    }
  }

  const auto wins = [](const Agreement& one, const Agreement& other) {
    return one.significance() >= std::max(least_significance, 2 * other.significance());
  };
  if (wins(by_halves, by_turns)) {
    return 8;
  }
  return wins(by_turns, by_halves) ? std::optional<std::int64_t>(16) : std::nullopt;
}

}  // namespace headrace::onnx
