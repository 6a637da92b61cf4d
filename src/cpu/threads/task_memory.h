#pragma once

#include "base/sanitizer.h"
#include "primitives/primitive.h"

namespace headrace::cpu {

/// What one task works in. It has undefined contents, and the alignment of its slot's part of the
/// workspace.
///
/// That part held a tensor a moment ago, and so may be in another core's cache. Between cores that
/// share none, fetching it cost YuNet an eighth of its time. So the process has a block for each
/// processor, and a thread comes back to the one that it had. The workspace serves only the tasks
/// that get none.
class TaskMemory {
 public:
  /// The workspace has `bytes` for each slot.
  TaskMemory(const Launch& launch, int slot, std::int64_t bytes)
      : block_(pays(bytes) ? borrow() : nullptr),
        data_(block_ != nullptr ? block_ : launch.workspace + slot * bytes) {}

  TaskMemory(const TaskMemory&) = delete;
  TaskMemory& operator=(const TaskMemory&) = delete;

  ~TaskMemory() {
    if (block_ != nullptr) {
      hand_back(block_);
    }
  }

  std::byte* bytes() const { return data_; }

  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  /// More would not stay in any core's own cache.
  static constexpr std::int64_t block_bytes = 2 << 20;

  /// The sanitizer knows only the workspace's borders.
  static bool pays(std::int64_t bytes) {
    return bytes > 0 && bytes <= block_bytes && !has_address_sanitizer;
  }

  /// Null if all are in use. The first call maps them all, so a worker that is late to its first
  /// task allocates nothing.
  static std::byte* borrow();
  static void hand_back(const std::byte* block) noexcept;

  std::byte* block_;
  std::byte* data_;
};

}  // namespace headrace::cpu
