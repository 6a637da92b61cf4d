#pragma once

#include <cstddef>
#include <memory>

namespace headrace {

/// A cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// All count against the thread's `MemoryBudget`.

/// Uninitialized heap memory aligned to `buffer_alignment`, in a single allocation.
std::shared_ptr<void> allocate_heap(std::size_t bytes);

/// The same for memory that lives long, such as weights and arenas. A large block comes straight
/// from the system, in huge pages where it has them, and goes back to it when freed.
std::shared_ptr<void> allocate_pages(std::size_t bytes);

/// The same for memory of which much may never be touched. Only small pages that are take room.
std::shared_ptr<void> allocate_sparse(std::size_t bytes);

}  // namespace headrace
