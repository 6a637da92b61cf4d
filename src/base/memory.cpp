#include "base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace headrace {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

/// Below this, a mapping of its own wastes too much of its last page and of the process's limit on
/// mappings. It is also where glibc starts to map.
constexpr std::size_t smallest_mapping = std::size_t{128} << 10;

std::byte* align(void* address, std::size_t alignment) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  return static_cast<std::byte*>(address) + (round_up(number, alignment) - number);
}

}  // namespace

std::shared_ptr<void> allocate_heap(std::size_t bytes) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the array form shares a block with its counts
  auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + buffer_alignment);
  std::byte* start = align(block.get(), buffer_alignment);
  return {std::move(block), start};
}

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  if (bytes < smallest_mapping) {
    return allocate_heap(bytes);
  }

  // Only whole, aligned huge pages can be huge. The slack is address space that is never touched.
  const std::size_t huge_bytes = bytes / huge_page_bytes * huge_page_bytes;
  const std::size_t alignment = huge_bytes > 0 ? huge_page_bytes : buffer_alignment;
  const std::size_t length = bytes + alignment;

  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }

  std::byte* start = align(mapping, alignment);
  madvise(start, huge_bytes, MADV_HUGEPAGE);
  return {start, [mapping, length](void* /*start*/) { munmap(mapping, length); }};
}

}  // namespace headrace
