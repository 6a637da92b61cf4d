#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/layout.h"
#include "headrace/tensor.h"

namespace headrace {

/// One executor's memory for large outputs. When the caller lets go of one, a later call gets its
/// memory. The heap would give that back to the system, and fresh pages for 64 MB took eight times
/// as long as a pass over them.
class OutputMemory {
 public:
  /// A caller mostly holds the last call's results during the next, so two blocks take turns.
  explicit OutputMemory(std::size_t outputs) : most_blocks_(2 * outputs) {}

  /// Forgets the blocks that have gone unused for as long as an arena takes to shrink.
  void begin_call();

  /// As `Tensor::empty`. The tensor may outlive this, and end on any thread.
  Tensor make(DataType dtype, const Shape& shape);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;
    int idle_calls = 0;
    std::atomic<bool> is_lent = false;
  };

  std::shared_ptr<Block> find_block(std::size_t bytes);

  std::size_t most_blocks_;
  std::vector<std::shared_ptr<Block>> blocks_;
};

}  // namespace headrace
