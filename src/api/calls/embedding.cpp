#include "headrace/embedding.h"

#include <utility>

#include "api/calls/poisoned_memory.h"
#include "base/checkpoint.h"
#include "platform/fork.h"

namespace headrace {
namespace {

thread_local PollScope::Poll current_poll = nullptr;

}  // namespace

PollScope::PollScope(Poll poll) : outer_(std::exchange(current_poll, poll)) {}

PollScope::~PollScope() {
  current_poll = outer_;
}

PollScope::Poll PollScope::current() {
  return current_poll;
}

struct CallbackScope::State {
  StopSource::Scope unwatched{nullptr};
};

CallbackScope::CallbackScope() : state_(std::make_unique<State>()) {}

CallbackScope::~CallbackScope() = default;

void on_fork_in_child(void (*handler)()) {
  on_fork({.in_child = handler});
}

void release_unreachable_buffers(bool (*is_unreachable)(const Tensor& buffer)) {
  poisoned_memory::drop_unreachable(is_unreachable);
}

}  // namespace headrace
