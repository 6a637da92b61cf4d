#pragma once

#include "graph/variables.h"
#include "runtime/executor.h"
#include "runtime/program/undo_log.h"
#include "runtime/state/variable.h"

namespace headrace {

/// Stands between one call and its variables, so that they change all at once or not at all. A new
/// value is computed into a spare buffer, or past the end of the old one, and only `commit` makes
/// it visible. One of these serves call after call, and a warm one allocates nothing.
class Transaction {
 public:
  /// `declared` holds the program's accepted inputs.
  Transaction(const VariableLayout& layout, std::span<const ValueInfo> declared);

  /// Takes the caller's inputs and outputs, and one slot for each variable of the layout.
  void begin(std::span<Variable* const> slots, std::span<const Tensor> inputs,
             std::span<const CallOutput> outputs);

  /// Whether any variable that is read has elements.
  bool has_past() const { return has_past_; }

  /// The program's.
  std::span<const Tensor> inputs() const { return inputs_; }

  std::span<CallOutput> outputs() { return outputs_; }

  UndoLog& undo_log() { return undo_log_; }

  /// Finds each new value its place. Returns false if that changed the inputs, and so the plan.
  bool provide_room(const Program& program, const ShapePlan& plan);

  /// Once the program has run with that plan. `outputs` are the caller's.
  void commit(const Program& program, const ShapePlan& plan,
              std::span<CallOutput> outputs) noexcept;

  /// Undoes what was not committed, and lets go of all that belongs to the caller or to the
  /// session.
  void end() noexcept;

 private:
  struct Entry {
    Variable* slot = nullptr;

    /// What the variable starts anew as, in this call.
    Variable restart;

    /// The buffer that some variable had before the last call, for its next value.
    Tensor spare;

    Variable& current() { return restart.value() ? restart : *slot; }
  };

  void read(const VariableUse& use, Entry& entry);
  Tensor default_start(const VariableUse& use) const;
  std::int64_t batch_size(const Dimension& batch) const;

  const VariableLayout& layout_;
  std::span<const ValueInfo> declared_;

  std::vector<Entry> entries_;
  std::vector<Tensor> inputs_;
  std::vector<CallOutput> outputs_;
  UndoLog undo_log_;
  bool has_past_ = false;
};

}  // namespace headrace
