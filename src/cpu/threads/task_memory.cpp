#include "cpu/threads/task_memory.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "platform/fork.h"
#include "platform/machine.h"
#include "platform/virtual_memory.h"

namespace headrace::cpu {
namespace {

struct alignas(cache_line_bytes) Loan {
  std::atomic<bool> is_out = false;
};

/// One for each block, with as many at most as a job has threads.
std::array<Loan, 256> loans;

/// The count is set first. The pages are never unmapped, as the pool is never destroyed.
std::atomic<std::int64_t> block_count = 0;
std::atomic<std::byte*> first_block = nullptr;

/// A child has none of the threads that borrowed them.
[[maybe_unused]] const bool loans_end_with_a_fork = on_fork({.in_child = [] {
  for (Loan& loan : loans) {
    loan.is_out = false;
  }
}});

/// Of threads that come here at once, the first decides.
void map_blocks(std::int64_t block_bytes) {
  std::int64_t no_count = 0;
  block_count.compare_exchange_strong(
      no_count, std::min<std::int64_t>(available_threads(), std::ssize(loans)));

  const Pages pages = map_sparse_pages(block_count * block_bytes);
  std::byte* no_block = nullptr;
  if (!first_block.compare_exchange_strong(no_block, pages.data())) {
    unmap(pages);
  }
}

}  // namespace

std::byte* TaskMemory::borrow() {
  if (first_block == nullptr) {
    map_blocks(block_bytes);
  }

  thread_local std::int64_t block = 0;
  const std::int64_t count = block_count;

  for (std::int64_t turn = 0; turn < count; ++turn, block = (block + 1) % count) {
    std::atomic<bool>& is_out = loans[block].is_out;
    if (!is_out && !is_out.exchange(true)) {
      return first_block.load() + block * block_bytes;
    }
  }
  return nullptr;
}

void TaskMemory::hand_back(const std::byte* block) noexcept {
  loans[(block - first_block.load()) / block_bytes].is_out.store(false, std::memory_order::release);
}

}  // namespace headrace::cpu
