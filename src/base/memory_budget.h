#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>

namespace headrace {

/// What one model may take. The functions of base/memory.h charge the budget that their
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

  /// Bytes that count against a budget for as long as this lives.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&&) noexcept = default;
    Reservation& operator=(Reservation&& other) noexcept;

    ~Reservation() { refund(); }

    /// Throws `OutOfMemory` unless they fit the budget that the thread was in at the first call.
    void add(std::size_t bytes);

    void refund() noexcept;

   private:
    std::shared_ptr<MemoryBudget> budget_;
    std::size_t bytes_ = 0;
  };

  /// Null without a limit. Throws `InputError` for one that is not positive.
  static std::shared_ptr<MemoryBudget> of(std::optional<std::int64_t> limit);

  static MemoryBudget* current();

  /// Calls `allocate(bytes)` if they fit the current budget, and throws `OutOfMemory` if not.
  static std::shared_ptr<void> charge(
      std::size_t bytes, const std::function<std::shared_ptr<void>(std::size_t)>& allocate);

  /// Refunds memory that lives on, but no longer as the model's.
  static void disown(const std::shared_ptr<void>& memory);

  /// What is left of the current budget.
  static std::size_t room();

  /// Throws `OutOfMemory` unless so many items would fit the current budget. It is for tables on
  /// the ordinary heap whose size a model can choose.
  static void require_room(std::int64_t count, std::size_t item_bytes);

  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

 private:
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
