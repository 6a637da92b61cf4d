#include "runtime/memory/output_memory.h"

#include <algorithm>

#include "base/memory.h"
#include "base/memory_budget.h"
#include "base/sanitizer.h"
#include "platform/virtual_memory.h"
#include "runtime/memory/arena.h"

namespace headrace {

void OutputMemory::begin_call() {
  std::erase_if(blocks_, [](const std::shared_ptr<Block>& block) {
    return ++block->idle_calls > Arena::calls_before_shrinking;
  });
}

Tensor OutputMemory::make(DataType dtype, const Shape& shape) {
  // From here on, glibc maps a block or trims its heap after it.
  constexpr std::size_t least_kept_bytes = std::size_t{128} << 10;
  const Layout layout = Layout::dense(dtype, shape);

  // What is kept would escape a memory limit, and the sanitizer.
  if (layout.byte_count() < least_kept_bytes || dtype == DataType::string ||
      MemoryBudget::current() != nullptr || has_address_sanitizer) {
    return Tensor::empty(dtype, shape);
  }

  const std::shared_ptr<Block> block = find_block(layout.byte_count());
  block->idle_calls = 0;
  block->is_lent = true;

  void* data = block->memory.get();
  return {dtype, shape, layout.strides, data,
          std::shared_ptr<void>(data, [block](void* /*data*/) { block->is_lent = false; })};
}

std::shared_ptr<OutputMemory::Block> OutputMemory::find_block(std::size_t bytes) {
  // A result that is kept for long should not hold much more than itself.
  const auto found = std::ranges::find_if(blocks_, [&](const std::shared_ptr<Block>& block) {
    return !block->is_lent && block->bytes >= bytes && block->bytes / 2 <= bytes;
  });
  if (found != blocks_.end()) {
    return *found;
  }

  if (blocks_.size() >= most_blocks_) {
    blocks_.erase(std::ranges::max_element(blocks_, {}, &Block::idle_calls));
  }

  // The spare room is for an output that grows, as a decoder's cache does.
  auto block = std::make_shared<Block>();
  block->bytes = bytes + bytes / 8;
  block->memory =
      bytes < 2 * huge_page_bytes ? allocate_heap(block->bytes) : allocate_pages(block->bytes);
  return blocks_.emplace_back(std::move(block));
}

}  // namespace headrace
