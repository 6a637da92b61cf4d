#include "api/calls/booleans.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>

#include "base/elements.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

/// All bits that are set in any of them.
std::uint8_t join_bits(std::span<const std::uint8_t> bytes) {
  // Several vectors, so that none waits for the last.
  std::array<std::uint8_t, 256> joined{};
  const std::size_t whole = bytes.size() - bytes.size() % joined.size();

  with_wide_vectors([&] {
    auto held = joined;
    for (std::size_t first = 0; first < whole; first += held.size()) {
      for (std::size_t lane = 0; lane < held.size(); ++lane) {
        held[lane] |= bytes[first + lane];
      }
    }
    joined = held;
  });

  const std::bit_or<std::uint8_t> join;
  return std::accumulate(bytes.begin() + static_cast<std::ptrdiff_t>(whole), bytes.end(),
                         std::accumulate(joined.begin(), joined.end(), std::uint8_t{0}, join),
                         join);
}

/// The same for the elements along the axes from that one on.
std::uint8_t join_bits(const std::uint8_t* first, const Shape& shape, const Strides& strides,
                       std::size_t axis) {
  if (axis == shape.size()) {
    return *first;
  }

  const std::int64_t count = strides[axis] == 0 ? 1 : shape[axis];
  if (axis + 1 == shape.size() && strides[axis] == 1) {
    return join_bits(std::span(first, count));
  }

  std::uint8_t bits = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    bits |= join_bits(first + index * strides[axis], shape, strides, axis + 1);
  }
  return bits;
}

}  // namespace

bool has_stray_booleans(const Tensor& value) {
  if (value.dtype() != DataType::boolean) {
    return false;
  }
  if (value.is_sequence()) {
    return std::ranges::any_of(value.items(), has_stray_booleans);
  }

  // A plan is made from shapes alone.
  if (!value.is_array() || !value.is_on_host() || value.data() == nullptr ||
      value.element_count() == 0) {
    return false;
  }

  const auto* first = static_cast<const std::uint8_t*>(value.data());
  return (value.is_contiguous() ? join_bits(first, {value.element_count()}, {1}, 0)
                                : join_bits(first, value.shape(), value.strides(), 0)) > 1;
}

Tensor with_normal_booleans(const Tensor& value) {
  Tensor copy = deep_copy(value);
  if (copy.is_sequence()) {
    std::ranges::for_each(copy.items(), normalize_booleans);
  } else {
    normalize_booleans(copy);
  }
  return copy;
}

}  // namespace headrace
