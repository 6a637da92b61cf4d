#include "runtime/state/variable_store.h"

#include "headrace/error.h"
#include "platform/threads.h"

// A turn lasts a whole call, so a fork cannot wait for it as it does for a mutex. It is a futex
// instead, whose word a child can tell from one of its own.

namespace headrace {
namespace {

std::uint32_t this_process() {
  return static_cast<std::uint32_t>(fork_count()) + 1;
}

}  // namespace

/// Lets a call wait for its turn as it does for an event.
class VariableStore::Taking final : public DeviceEvent {
 public:
  explicit Taking(VariableStore& store) : store_(store) {}

  bool try_take() { return store_.turn_.exchange(this_process()) != this_process(); }

  bool wait_until(Deadline deadline) override {
    ++store_.waiters_;
    futex_wait(store_.turn_, this_process(), deadline);
    --store_.waiters_;
    return try_take();
  }

 private:
  VariableStore& store_;
};

bool VariableStore::is_held_by_this_thread() const {
  return holder_ == std::this_thread::get_id() && turn_ == this_process();
}

VariableStore::Turn::Turn(VariableStore& store, Access access, Interruption& interruption)
    : store_(store), is_nested_(store.is_held_by_this_thread()) {
  if (is_nested_ && access == Access::write) {
    throw Error("the session is in the middle of a call on this thread, so it can only be read");
  }

  if (Taking taking(store); !is_nested_ && !taking.try_take()) {
    interruption.wait(taking);
  }
  store.holder_ = std::this_thread::get_id();
}

VariableStore::Turn::~Turn() {
  if (is_nested_) {
    return;
  }

  store_.holder_ = std::thread::id();
  store_.turn_ = 0;
  if (store_.waiters_ > 0) {
    futex_wake_one(store_.turn_);
  }
}

std::span<Variable* const> VariableStore::Turn::bind(
    const std::shared_ptr<const Names>& names) const {
  std::vector<Binding>& bindings = store_.bindings_;
  for (const Binding& binding : bindings) {
    if (!binding.names.owner_before(names) && !names.owner_before(binding.names)) {
      return binding.slots;
    }
  }

  const auto lock = hold_off_forks();
  Binding binding{names};
  for (const std::string& name : *names) {
    binding.slots.push_back(&store_.variables_[name]);
  }

  std::erase_if(bindings, [](const Binding& other) { return other.names.expired(); });
  return bindings.emplace_back(std::move(binding)).slots;
}

}  // namespace headrace
