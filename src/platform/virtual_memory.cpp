#include "platform/virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

namespace headrace {
namespace {

Pages map_anonymous(std::size_t bytes, int flags) {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return {static_cast<std::byte*>(start), bytes};
}

}  // namespace

std::size_t page_bytes() {
  return getpagesize();
}

Pages map_pages(std::size_t bytes) {
  const std::size_t huge_bytes = bytes / huge_page_bytes * huge_page_bytes;
  if (huge_bytes == 0) {
    return map_anonymous(bytes, 0);
  }

  // Only aligned huge pages can be huge, so it maps one more and trims both ends.
  const Pages mapping = map_anonymous(bytes + huge_page_bytes, 0);
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(mapping.data()) % huge_page_bytes;
  unmap(mapping.first(skipped));
  unmap(mapping.subspan(skipped + bytes));

  prefer_huge_pages(mapping.subspan(skipped, huge_bytes), true);
  return mapping.subspan(skipped, bytes);
}

Pages map_sparse_pages(std::size_t bytes) {
  const Pages pages = map_anonymous(bytes, MAP_NORESERVE);
  prefer_huge_pages(pages, false);
  return pages;
}

void unmap(Pages pages) noexcept {
  if (!pages.empty()) {
    munmap(pages.data(), pages.size());
  }
}

void prefer_huge_pages(Pages pages, bool prefers) {
  madvise(pages.data(), pages.size(), prefers ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool populate(Pages pages) {
  // `MADV_POPULATE_WRITE`, from Linux 5.14 on. Older headers lack it.
  constexpr int populate_for_writing = 23;
  return madvise(pages.data(), pages.size(), populate_for_writing) == 0;
}

}  // namespace headrace
