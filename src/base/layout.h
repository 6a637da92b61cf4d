#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "headrace/data_type.h"
#include "headrace/shape.h"

namespace headrace {

/// Where a tensor's elements lie in a buffer. It holds no address, so it is known as soon as the
/// shapes are, and a view is nothing but another layout of the same buffer.
struct Layout {
  DataType dtype = DataType::undefined;
  Shape shape;
  Strides strides;

  /// From the start of the buffer to the first element.
  std::int64_t byte_offset = 0;

  /// Row-major with no gaps. Throws `InputError` for a negative size, or sizes that overflow.
  static Layout dense(DataType dtype, const Shape& shape);

  std::size_t rank() const { return shape.size(); }

  std::int64_t element_count() const;

  /// The bytes that the elements take when stored with no gaps.
  std::size_t byte_count() const;

  /// How many elements fit from the lowest address to the highest, both included. Gaps make that
  /// more than the element count, and repeats less. The layout must not be empty.
  std::int64_t spanned_elements() const;

  /// Whether the elements are row-major with no gaps, at any offset.
  bool is_dense() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

std::int64_t element_count(const Shape& shape);

/// Throws `InputError` for a negative size, or sizes that overflow.
void check_sizes(const Shape& shape);

Strides dense_strides(const Shape& shape);

bool is_dense(const Shape& shape, const Strides& strides);

/// A view that repeats `layout` to fill `shape`, to which it must broadcast.
Layout broadcast_to(const Layout& layout, const Shape& shape);

/// A view whose axis `i` is axis `order[i]` of `layout`.
Layout permuted(const Layout& layout, const PerAxis<std::int64_t>& order);

/// A view of the same elements, in row-major order, with another shape; nothing if no strides can
/// express it. The element counts must be equal.
std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);

/// Such as "[8, 128]".
std::string to_string(const Shape& shape);

/// Such as "float32[8, 128]".
std::string to_string(const Layout& layout);

}  // namespace headrace
