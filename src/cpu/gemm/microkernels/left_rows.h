#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace headrace::cpu::simd {

/// The left operand of a product, in words of 32 bits. Its rows are either dense and evenly spaced,
/// or made of *pieces* that lie anywhere, such as the pixels under a window.
struct LeftRows {
  const float* words = nullptr;

  /// From one row of `words` to the next, or else from one piece of `starts` to the next.
  std::int64_t stride = 0;

  /// Unless null: for each piece, where it begins in each row.
  const float* const* starts = nullptr;
  std::int64_t piece_words = std::numeric_limits<std::int64_t>::max();

  /// The words of the first piece that come before the rows begin.
  std::int64_t skipped = 0;

  LeftRows from(std::int64_t row, std::int64_t word) const {
    if (starts == nullptr) {
      return {words + row * stride + word, stride};
    }

    const std::int64_t pieces = word == 0 ? 0 : (skipped + word) / piece_words;
    return {nullptr, stride, starts + pieces * stride + row, piece_words,
            skipped + word - pieces * piece_words};
  }

  /// Calls `visit(source, first, count)` for each piece of a row that is `length` words long.
  template <class Visitor>
  [[gnu::always_inline]] void for_each_piece(std::int64_t row, std::int64_t length,
                                             const Visitor& visit) const {
    if (starts == nullptr) {
      visit(words + row * stride, 0, length);
      return;
    }

    const float* const* start = starts + row;
    for (std::int64_t first = 0, before = skipped; first < length; start += stride, before = 0) {
      const std::int64_t count = std::min(piece_words - before, length - first);
      visit(*start + before, first, count);
      first += count;
    }
  }
};

}  // namespace headrace::cpu::simd
