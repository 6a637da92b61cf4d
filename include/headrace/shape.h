#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>

#include "headrace/error.h"

namespace headrace {

/// The most axes that a tensor may have. A later release may raise it.
inline constexpr std::size_t max_rank = 12;

namespace detail {

/// Inline, so that a plugin can use shapes and link against nothing.
[[noreturn, gnu::cold]] inline void throw_rank_too_high() {
  throw UnsupportedError("a tensor has more than " + std::to_string(max_rank) + " axes");
}

}  // namespace detail

/// One `T` per axis, held inline so that shapes never allocate. It reads like `std::vector`, and
/// throws `UnsupportedError` when it would grow past `max_rank`.
template <class T>
class PerAxis {
 public:
  using value_type = T;

  PerAxis() = default;

  PerAxis(std::initializer_list<T> items) : PerAxis(items.begin(), items.end()) {}

  template <std::input_iterator Iterator>
  PerAxis(Iterator first, const Iterator& last) {
    for (; first != last; ++first) {
      push_back(T(*first));
    }
  }

  std::size_t size() const { return size_; }

  bool empty() const { return size_ == 0; }

  T* data() { return items_.data(); }

  const T* data() const { return items_.data(); }

  T* begin() { return items_.data(); }

  T* end() { return items_.data() + size_; }

  const T* begin() const { return items_.data(); }

  const T* end() const { return items_.data() + size_; }

  T& operator[](std::size_t axis) { return items_[axis]; }

  const T& operator[](std::size_t axis) const { return items_[axis]; }

  T& back() { return items_[size_ - 1]; }

  const T& back() const { return items_[size_ - 1]; }

  void push_back(const T& item) {
    if (size_ == max_rank) {
      detail::throw_rank_too_high();
    }
    items_[size_++] = item;
  }

  void pop_back() { items_[--size_] = T(); }

  void resize(std::size_t size, const T& fill = T()) {
    while (size_ > size) {
      pop_back();
    }
    while (size_ < size) {
      push_back(fill);
    }
  }

  friend bool operator==(const PerAxis& left, const PerAxis& right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end());
  }

 private:
  std::size_t size_ = 0;
  std::array<T, max_rank> items_{};
};

using Shape = PerAxis<std::int64_t>;

/// The distance between neighbours along each axis, in elements. It may be zero or negative.
using Strides = PerAxis<std::int64_t>;

}  // namespace headrace
