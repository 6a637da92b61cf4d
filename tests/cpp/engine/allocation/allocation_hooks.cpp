#include "allocation/allocation_hooks.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <new>

#include "base/memory.h"

namespace headrace::testing {
namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> held = 0;
std::atomic<std::int64_t> first_failure = never;
std::atomic<std::int64_t> last_failure = never;

bool next_fails() {
  const std::int64_t number = allocations++;
  return number >= first_failure && number <= last_failure;
}

void* take(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (next_fails() || posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  held += static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}

void release(void* memory) {
  held -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

std::int64_t in_pages(std::size_t bytes) {
  return static_cast<std::int64_t>(round_up(bytes, getpagesize()));
}

}  // namespace

std::int64_t allocation_count() {
  return allocations;
}

std::int64_t bytes_held() {
  return held;
}

FailingAllocations::FailingAllocations(std::int64_t successes, bool persists)
    : first_(allocations + successes) {
  last_failure = persists ? never : first_;
  first_failure = first_;
}

FailingAllocations::~FailingAllocations() {
  first_failure = never;
}

}  // namespace headrace::testing

namespace hooks = headrace::testing;

// The standard library's other forms call these, but those of a sanitizer would not.

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  return hooks::take(bytes, alignof(std::max_align_t));
}

[[gnu::noinline]] void* operator new[](std::size_t bytes) {
  return operator new(bytes);
}

[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  hooks::release(memory);
}

[[gnu::noinline]] void operator delete[](void* memory) noexcept {
  hooks::release(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  hooks::release(memory);
}

[[gnu::noinline]] void operator delete[](void* memory, std::size_t /*bytes*/) noexcept {
  hooks::release(memory);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the system's are reserved

extern "C" void* mmap(void* address, std::size_t length, int protection, int flags, int file,
                      off_t offset) noexcept {
  if (hooks::next_fails()) {
    errno = ENOMEM;
    return MAP_FAILED;
  }

  hooks::held += hooks::in_pages(length);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the system call returns an address as a number
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, length, protection, flags, file, offset));
}

extern "C" int munmap(void* address, std::size_t length) noexcept {
  hooks::held -= hooks::in_pages(length);
  return static_cast<int>(syscall(SYS_munmap, address, length));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
