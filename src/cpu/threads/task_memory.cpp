#include "cpu/threads/task_memory.h"

#include <utility>

#include "platform/virtual_memory.h"

namespace headrace::cpu {
namespace {

struct ThreadMemory {
  ThreadMemory() = default;
  ThreadMemory(const ThreadMemory&) = delete;
  ThreadMemory& operator=(const ThreadMemory&) = delete;

  /// A later destructor of this thread may still call a model, which then takes the workspace.
  ~ThreadMemory() {
    is_borrowed = true;
    unmap(pages);
  }

  Pages pages;

  /// Not a member, since it must outlive the rest.
  static inline thread_local bool is_borrowed = false;
};

}  // namespace

std::byte* TaskMemory::borrow() {
  if (ThreadMemory::is_borrowed) {
    return nullptr;
  }

  thread_local ThreadMemory memory;
  if (memory.pages.empty()) {
    memory.pages = map_sparse_pages(own_bytes);
  }
  ThreadMemory::is_borrowed = true;
  return memory.pages.data();
}

void TaskMemory::hand_back() noexcept {
  ThreadMemory::is_borrowed = false;
}

}  // namespace headrace::cpu
