#include "base/memory.h"

#include <cstdint>

#include "base/memory_budget.h"
#include "base/pages.h"
#include "base/sanitizer.h"

namespace headrace {
namespace {

/// Below this, a mapping of its own wastes too much of its last page and of the process's limit on
/// mappings. It is also where glibc starts to map.
constexpr std::size_t smallest_mapping = std::size_t{128} << 10;

/// A stock's blocks share a mapping. The heap would keep the scales of a 4-bit model, which are
/// many and small, long after they are packed.
constexpr std::size_t smallest_stocked_block = std::size_t{32} << 10;

std::byte* align(void* address, std::size_t alignment) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  return static_cast<std::byte*>(address) + (round_up(number, alignment) - number);
}

std::shared_ptr<void> from_heap(std::size_t bytes) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the array form shares a block with its counts
  auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + buffer_alignment);
  std::byte* start = align(block.get(), buffer_alignment);

  forbid_access(block.get(), bytes + buffer_alignment);
  allow_access(start, bytes);
  return {std::move(block), start};
}

std::shared_ptr<void> from_pages(std::size_t bytes) {
  const Pages pages = take_pages(bytes);
  return {pages.data(), [pages](void* /*start*/) { give_back(pages); }};
}

std::shared_ptr<void> from_small_pages(std::size_t bytes) {
  const Pages pages = map_pages(round_up(bytes, page_bytes()));
  prefer_huge_pages(pages, false);
  return {pages.data(), [pages](void* /*start*/) { unmap(pages); }};
}

/// The sanitizer guards only what comes from the heap.
bool is_mapped(std::size_t bytes, std::size_t smallest) {
  return bytes >= smallest && !has_address_sanitizer;
}

}  // namespace

std::shared_ptr<void> allocate_heap(std::size_t bytes) {
  return MemoryBudget::charge(bytes, from_heap);
}

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  const std::size_t smallest = has_page_stock() ? smallest_stocked_block : smallest_mapping;
  return MemoryBudget::charge(bytes, is_mapped(bytes, smallest) ? from_pages : from_heap);
}

std::shared_ptr<void> allocate_sparse(std::size_t bytes) {
  return MemoryBudget::charge(bytes,
                              is_mapped(bytes, smallest_mapping) ? from_small_pages : from_heap);
}

}  // namespace headrace
