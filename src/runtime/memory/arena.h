#pragma once

#include "runtime/device/device.h"

namespace headrace {

/// One executor's memory for intermediate values. It grows at once, and shrinks after a spike.
class Arena {
 public:
  /// Calls in a row that must leave most of the arena unused before it shrinks. Lengths that vary
  /// at random almost never do so, and a server forgets a spike within moments.
  static constexpr int calls_before_shrinking = 32;

  explicit Arena(const Device& device, Place place = Place::host)
      : device_(device), place_(place) {}

  /// Memory for one call. Its contents are undefined.
  std::byte* reserve(std::size_t bytes);

  std::size_t capacity() const { return capacity_; }

 private:
  void reallocate(std::size_t bytes);

  const Device& device_;
  Place place_;
  std::shared_ptr<void> memory_;
  std::size_t capacity_ = 0;

  int small_calls_ = 0;
  std::size_t largest_small_call_ = 0;
};

}  // namespace headrace
