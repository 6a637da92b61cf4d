#pragma once

#include <optional>

#include "runtime/state/variable_memory.h"

namespace headrace {

/// A tensor that stays from call to call, and the value that it started with.
class Variable {
 public:
  /// How calls have changed a value, which decides whether that can be taken back.
  struct History {
    /// The axis along which the last call that read it appended to it in place.
    std::optional<std::size_t> growing_axis{};

    /// Whether that call computed a new value from it instead.
    bool is_recurrent = false;
  };

  /// All that there is to know of one. Either tensor may be absent.
  struct Snapshot {
    Tensor value;
    Tensor start;

    /// Whether no call has assigned to it since it was set or reset.
    bool is_at_start = true;

    /// Whether the start is what a model implied. After a reset, the next call works it out
    /// anew, since its batch may be another.
    bool has_default_start = false;

    History history{};
  };

  Variable() = default;

  /// The tensors are contiguous, own their memory, and are never written again by anyone.
  explicit Variable(Snapshot snapshot);

  static Variable starting_at(const Tensor& start, bool is_default);

  /// Starts anew. What calls have shown of it still holds if the rank stays.
  void set(const Tensor& start);

  /// As `VariableMemory` has it. Absent if the variable has none.
  const Tensor& value() const { return memory_.value(); }

  VariableMemory& memory() { return memory_; }

  /// Whether it has a value that a user gave or a call assigned.
  bool is_set() const { return value() && !(is_at_start_ && has_default_start_); }

  const History& history() const { return history_; }

  bool is_at_start() const { return is_at_start_; }

  /// Of one that has a value. That is on the host, and is a copy unless it is the start.
  Snapshot snapshot() const;

  /// An equal variable, with the same memory until either of the two writes.
  Variable share();

  void reset();

  // These three are as in `VariableMemory`.

  void extend(const Shape& shape, std::size_t axis) noexcept;
  void truncate(std::int64_t length) noexcept;
  Tensor replace(Tensor value, bool follows_from_old) noexcept;

 private:
  VariableMemory memory_;
  Tensor start_;
  bool is_at_start_ = true;
  bool has_default_start_ = false;
  History history_;
};

}  // namespace headrace
