#pragma once

#include "graph/variables.h"
#include "runtime/executor.h"
#include "runtime/program/undo_log.h"
#include "runtime/state/block_readers.h"
#include "runtime/state/variable_store.h"

namespace headrace {

/// Stands between one call and its variables, so that they change all at once or not at all. A new
/// value is computed into a spare buffer, or past the end of the old one, and only `commit` makes
/// it visible. One of these serves call after call, and a warm one allocates nothing.
class Transaction {
 public:
  /// `declared` holds the program's accepted inputs.
  Transaction(const VariableLayout& layout, std::span<const ValueInfo> declared);

  /// Takes the caller's inputs and outputs. The turn lasts until `end`, and may be null if the
  /// model has no variables. `names` are those of the layout.
  void begin(const VariableStore::Turn* turn,
             const std::shared_ptr<const VariableStore::Names>& names,
             std::span<const Tensor> inputs, std::span<const CallOutput> outputs);

  /// Whether any variable that is read has elements.
  bool has_past() const { return has_past_; }

  /// The program's.
  std::span<const Tensor> inputs() const { return inputs_; }

  std::span<CallOutput> outputs() { return outputs_; }

  /// The call, with what its kernels need of the variables.
  Call with_variables(Call call) {
    call.undo_log = &undo_log_;
    call.blocks = &blocks_;
    return call;
  }

  /// Finds each new value its place. Returns false if that changed the inputs, and so the plan.
  bool provide_room(const ShapePlan& plan);

  /// Once the program has run with that plan. `outputs` are the caller's.
  void commit(std::span<CallOutput> outputs) noexcept;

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

    /// What the plan says of the new value: the axis and the shape if it grows in place, and
    /// whether a kernel makes it, which then takes no spare.
    std::optional<std::size_t> growing_axis;
    Shape grown_shape;
    bool is_dynamic = false;

    Variable& current() { return restart.value() ? restart : *slot; }
  };

  void read(const VariableUse& use, Entry& entry);
  bool provide_room(const VariableUse& use, Entry& entry, const ShapePlan& plan);
  std::unique_lock<ForkSafeMutex> hold_off_forks() const;
  Tensor default_start(const VariableUse& use) const;
  std::int64_t batch_size(const Dimension& batch) const;

  const VariableLayout& layout_;
  std::span<const ValueInfo> declared_;

  const VariableStore::Turn* turn_ = nullptr;
  std::vector<Entry> entries_;
  std::vector<Tensor> inputs_;
  std::vector<CallOutput> outputs_;
  UndoLog undo_log_;
  BlockReaders blocks_;
  bool has_past_ = false;
};

}  // namespace headrace
