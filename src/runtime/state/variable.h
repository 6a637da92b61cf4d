#pragma once

#include <optional>

#include "headrace/tensor.h"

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
  explicit Variable(Snapshot snapshot) : state_(std::move(snapshot)) {}

  static Variable starting_at(const Tensor& start, bool is_default);

  /// Starts anew. What calls have shown of it still holds if the rank stays.
  void set(const Tensor& start);

  /// Any strides, on any device. Absent if the variable has none.
  const Tensor& value() const { return state_.value; }

  /// Whether it has a value that a user gave or a call assigned.
  bool is_set() const { return value() && !(state_.is_at_start && state_.has_default_start); }

  const History& history() const { return state_.history; }

  bool is_at_start() const { return state_.is_at_start; }

  /// The value in it is on the host, and is a copy unless it is the start.
  Snapshot snapshot() const;

  void reset();

  /// Makes room for the value to grow along that axis to `shape` where it lies. Returns whether
  /// that took moving it, which changes its address and strides but not its elements.
  bool reserve(const Shape& shape, std::size_t axis);

  /// Takes in the elements that were written into that room.
  void extend(const Shape& shape, std::size_t axis) noexcept;

  /// Keeps so many positions along its growing axis, and the room for the others.
  void truncate(std::int64_t length) noexcept;

  /// `value` is contiguous, and nothing else refers to its memory. Returns the old value if the
  /// same holds of that and it has the same type and shape, so that it can take the next one.
  Tensor replace(Tensor value, bool follows_from_old) noexcept;

 private:
  Snapshot state_;

  /// The shape of the value's memory, if that is the variable's alone to write to.
  std::optional<Shape> capacity_;
};

}  // namespace headrace
