#include "runtime/variable_store.h"

namespace headrace {
namespace {

/// Lets a call wait for a lock as it does for an event.
class Unlocking final : public DeviceEvent {
 public:
  explicit Unlocking(std::unique_lock<std::timed_mutex>& lock) : lock_(lock) {}

  // ThreadSanitizer does not see a lock that is taken by the steady clock.
  bool wait_until(Deadline deadline) override {
    return lock_.try_lock_until(std::chrono::system_clock::now() +
                                (deadline - Deadline::clock::now()));
  }

 private:
  std::unique_lock<std::timed_mutex>& lock_;
};

}  // namespace

VariableStore::Turn::Turn(VariableStore& store, Interruption& interruption)
    : store_(store), lock_(store.mutex_, std::try_to_lock) {
  try {
    if (!lock_) {
      Unlocking unlocking(lock_);
      interruption.wait(unlocking);
    }
  } catch (const Interruption::Stopped&) {
    interruption.throw_reason();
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

  Binding binding{names};
  for (const std::string& name : *names) {
    binding.slots.push_back(&store_.variables_[name]);
  }

  std::erase_if(bindings, [](const Binding& other) { return other.names.expired(); });
  return bindings.emplace_back(std::move(binding)).slots;
}

}  // namespace headrace
