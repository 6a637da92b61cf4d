#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace headrace::cpu::simd {

/// The left operand of a product, of any type. Its rows are either dense and evenly spaced, or made
/// of *pieces* that lie anywhere, such as the pixels under a window.
struct LeftRows {
  const std::byte* data = nullptr;

  /// The bytes from one row of `data` to the next, or else the entries from one piece of `starts`
  /// to the next.
  std::int64_t stride = 0;

  /// Unless null: for each piece, where it begins in each row.
  const std::byte* const* starts = nullptr;
  std::int64_t piece_bytes = std::numeric_limits<std::int64_t>::max();

  /// The bytes of the first piece that come before the rows begin.
  std::int64_t skipped = 0;

  /// Dense rows that begin `stride` floats apart.
  static LeftRows of(const float* first, std::int64_t stride) {
    return {reinterpret_cast<const std::byte*>(first), stride * std::int64_t{sizeof(float)}};
  }

  LeftRows from(std::int64_t row, std::int64_t byte) const {
    if (starts == nullptr) {
      return {data + row * stride + byte, stride};
    }

    const std::int64_t pieces = byte == 0 ? 0 : (skipped + byte) / piece_bytes;
    return {nullptr, stride, starts + pieces * stride + row, piece_bytes,
            skipped + byte - pieces * piece_bytes};
  }

  /// Calls `visit(source, first, count)` for each piece of a row that has `length` elements.
  template <class Element, class Visitor>
  [[gnu::always_inline]] void for_each_piece(std::int64_t row, std::int64_t length,
                                             const Visitor& visit) const {
    constexpr std::int64_t size = sizeof(Element);
    if (starts == nullptr) {
      visit(reinterpret_cast<const Element*>(data + row * stride), 0, length);
      return;
    }

    const std::byte* const* start = starts + row;
    for (std::int64_t first = 0, before = skipped; first < length; start += stride, before = 0) {
      const std::int64_t count = std::min((piece_bytes - before) / size, length - first);
      visit(reinterpret_cast<const Element*>(*start + before), first, count);
      first += count;
    }
  }
};

}  // namespace headrace::cpu::simd
