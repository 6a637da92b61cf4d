#include "runtime/memory/arena.h"

#include <algorithm>

#include "base/memory.h"
#include "base/memory_budget.h"

namespace headrace {
namespace {

/// Giving back less than this is not worth the page faults of growing again.
constexpr std::size_t smallest_saving = std::size_t{4} << 20;

}  // namespace

std::byte* Arena::reserve(std::size_t bytes) {
  const bool is_small = bytes < capacity_ / 4 && capacity_ - bytes >= smallest_saving;

  if (!is_small) {
    small_calls_ = 0;
    largest_small_call_ = 0;
    if (bytes > capacity_) {
      reallocate(bytes);
    }
  } else {
    largest_small_call_ = std::max(largest_small_call_, bytes);
    if (++small_calls_ >= calls_before_shrinking) {
      reallocate(largest_small_call_);
    }
  }

  // Empty tensors need an address too, since kernels add offsets to it.
  alignas(buffer_alignment) static std::byte nothing;
  return memory_ == nullptr ? &nothing : static_cast<std::byte*>(memory_.get());
}

void Arena::reallocate(std::size_t bytes) {
  // The old block goes first, so that the two are never held together.
  memory_.reset();
  capacity_ = 0;

  // Room to spare keeps a length that grows by one at each call from reallocating each time. Pages
  // that are never touched cost nothing, unless a budget counts them.
  const std::size_t capacity = MemoryBudget::current() == nullptr ? bytes + bytes / 2 : bytes;
  memory_ = device_.allocate(capacity, place_);
  capacity_ = capacity;
}

}  // namespace headrace
