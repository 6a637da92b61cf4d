#pragma once

#include <cstdint>

// A program that links this has its own `new` and `mmap`, which is all that the library takes
// memory through.

namespace headrace::testing {

/// On any thread, since the program began.
std::int64_t allocation_count();

/// Not yet deleted or unmapped.
std::int64_t bytes_held();

/// While it lives, allocations fail: the one after `successes` more, and if `persists` all later
/// ones too.
class FailingAllocations {
 public:
  FailingAllocations(std::int64_t successes, bool persists);
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;
  ~FailingAllocations();

  bool has_failed() const { return allocation_count() > first_; }

 private:
  std::int64_t first_;
};

}  // namespace headrace::testing
