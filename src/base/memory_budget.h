#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>

namespace headrace {

/// What one model's tensors may take. The functions of base/memory.h charge the budget that their
/// thread is in, if any, and the memory is refunded wherever it is freed.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  /// Puts this thread in a budget, or with null in none.
  class Scope {
   public:
    explicit Scope(MemoryBudget* budget);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    MemoryBudget* outer_;
  };

  /// Null without a limit. Throws `InputError` for one that is not positive.
  static std::shared_ptr<MemoryBudget> of(std::optional<std::int64_t> limit);

  static MemoryBudget* current();

  /// Calls `allocate(bytes)` if they fit the current budget, and throws `OutOfMemory` if not.
  static std::shared_ptr<void> charge(std::size_t bytes,
                                      std::shared_ptr<void> (*allocate)(std::size_t));

  /// Refunds memory that lives on, but no longer as the model's.
  static void disown(const std::shared_ptr<void>& memory);

  /// Throws `OutOfMemory` unless so many items would fit the current budget. It is for tables on
  /// the ordinary heap whose size a model can choose.
  static void require_room(std::int64_t count, std::size_t item_bytes);

  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

 private:
  class Charge;

  [[noreturn]] void refuse(double bytes, std::size_t used) const;

  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

/// It needs no memory to do so.
[[noreturn]] void throw_out_of_memory();

/// For the library's entrances: a failed allocation leaves `action` as `OutOfMemory`.
template <class Action>
decltype(auto) reporting_lack_of_memory(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw_out_of_memory();
  } catch (const std::length_error&) {
    throw_out_of_memory();
  }
}

}  // namespace headrace
