#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace headrace {

/// The signed integer in which numbers of a type are compared.
template <class T>
using OrderKey = std::conditional_t<sizeof(T) <= 4, std::int32_t, std::int64_t>;

/// A total order, with one zero, and with NaN above every number, as NumPy sorts.
template <class T>
OrderKey<T> order_key(T number) {
  using Key = OrderKey<T>;
  constexpr Key highest = std::numeric_limits<Key>::max();

  if constexpr (std::is_floating_point_v<T>) {
    // Without a branch, so that loops of it become vectors.
    const auto bits = std::bit_cast<Key>(number);
    const Key size = bits & highest;
    const Key sign = bits >> std::numeric_limits<Key>::digits;
    const bool is_nan = size > std::bit_cast<Key>(std::numeric_limits<T>::infinity());
    return is_nan ? highest : (size ^ sign) - sign;
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(Key)) {
    return static_cast<Key>(number) ^ ~highest;
  } else {
    return number;
  }
}

/// A key and an index in one integer, which is larger for a larger key, and then for an earlier
/// index. An index has half of its bits.
template <class Bits>
struct RankedIndex {
  static constexpr int half = 4 * sizeof(Bits);
  static constexpr Bits last_index = (Bits{1} << half) - 1;

  static Bits of(std::int64_t key, std::int64_t index) {
    return ((static_cast<Bits>(key) << half) ^ (Bits{1} << (2 * half - 1))) | (last_index - index);
  }

  static std::int64_t index_in(Bits entry) {
    return static_cast<std::int64_t>(last_index - (entry & last_index));
  }
};

}  // namespace headrace
