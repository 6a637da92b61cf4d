#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "platform/fork.h"
#include "runtime/device/interruption.h"
#include "runtime/state/variable.h"

namespace headrace {

/// A session's variables, by name. An entry is never removed, only emptied, so its address holds.
class VariableStore {
 public:
  using Names = std::vector<std::string>;
  using Variables = std::map<std::string, Variable, std::less<>>;

  enum class Access : std::uint8_t { read, write };

  /// The right to use the store, which one thread has at a time.
  class Turn {
   public:
    /// Throws `Interruption::Stopped` if that comes first. A thread that has the turn already, as a
    /// signal handler's may, can read, but gets an `Error` if it would write.
    Turn(VariableStore& store, Access access, Interruption& interruption);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    Variables& variables() const { return store_.variables_; }

    /// To hold while changing them. A child that is forked during a turn takes the turn over.
    std::unique_lock<ForkSafeMutex> hold_off_forks() const {
      return std::unique_lock(store_.change_mutex_);
    }

    /// The bind stage: the slot of each name. The store remembers them by the list's identity, so
    /// they are looked up once for each model.
    std::span<Variable* const> bind(const std::shared_ptr<const Names>& names) const;

   private:
    VariableStore& store_;
    bool is_nested_;
  };

  bool is_held_by_this_thread() const;

 private:
  class Taking;

  struct Binding {
    std::weak_ptr<const Names> names;
    std::vector<Variable*> slots;
  };

  /// Zero if it is free, and else it tells which process took it. Waiters sleep on this word.
  std::atomic<std::uint32_t> turn_ = 0;
  std::atomic<int> waiters_ = 0;
  std::atomic<std::thread::id> holder_;

  ForkSafeMutex change_mutex_;
  Variables variables_;
  std::vector<Binding> bindings_;
};

}  // namespace headrace
