#pragma once

#include "base/sanitizer.h"
#include "primitives/primitive.h"

namespace headrace::cpu {

/// What one task works in. It has undefined contents, and the alignment of its slot's part of the
/// workspace.
///
/// That part held a tensor a moment ago, and so may be in another core's cache. Between cores that
/// share none, fetching it cost YuNet an eighth of its time. So each thread has memory of its own,
/// and the workspace serves only the tasks that cannot have that.
class TaskMemory {
 public:
  /// The workspace has `bytes` for each slot.
  TaskMemory(const Launch& launch, int slot, std::int64_t bytes)
      : own_(pays(bytes) ? borrow() : nullptr),
        data_(own_ != nullptr ? own_ : launch.workspace + slot * bytes) {}

  TaskMemory(const TaskMemory&) = delete;
  TaskMemory& operator=(const TaskMemory&) = delete;

  ~TaskMemory() {
    if (own_ != nullptr) {
      hand_back();
    }
  }

  std::byte* bytes() const { return data_; }

  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  /// More would not stay in any core's own cache.
  static constexpr std::int64_t own_bytes = 2 << 20;

  /// The sanitizer knows only the workspace's borders.
  static bool pays(std::int64_t bytes) {
    return bytes > 0 && bytes <= own_bytes && !has_address_sanitizer;
  }

  /// Null if an outer task has it.
  static std::byte* borrow();
  static void hand_back() noexcept;

  std::byte* own_;
  std::byte* data_;
};

}  // namespace headrace::cpu
