#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/interruption.h"
#include "runtime/variable.h"

namespace headrace {

/// A session's variables, by name. An entry is never removed, only emptied, so its address holds.
class VariableStore {
 public:
  using Names = std::vector<std::string>;
  using Variables = std::map<std::string, Variable, std::less<>>;

  /// The right to use the store, which one thread has at a time.
  class Turn {
   public:
    explicit Turn(VariableStore& store) : store_(store), lock_(store.mutex_) {}

    /// Gives up waiting, with the interruption's error, if the call is stopped.
    Turn(VariableStore& store, Interruption& interruption);

    Variables& variables() const { return store_.variables_; }

    /// The bind stage: the slot of each name. The store remembers them by the list's identity, so
    /// they are looked up once for each model.
    std::span<Variable* const> bind(const std::shared_ptr<const Names>& names) const;

   private:
    VariableStore& store_;
    std::unique_lock<std::timed_mutex> lock_;
  };

 private:
  struct Binding {
    std::weak_ptr<const Names> names;
    std::vector<Variable*> slots;
  };

  std::timed_mutex mutex_;
  Variables variables_;
  std::vector<Binding> bindings_;
};

}  // namespace headrace
