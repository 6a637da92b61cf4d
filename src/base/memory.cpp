#include "base/memory.h"

#include <cstdint>

#include "base/pages.h"

namespace headrace {
namespace {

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

  const Pages pages = take_pages(bytes);
  return {pages.data(), [pages](void* /*start*/) { give_back(pages); }};
}

}  // namespace headrace
