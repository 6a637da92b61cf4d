#pragma once

#include <memory>

#include "headrace/tensor.h"

// What a binding for another language needs beyond the ordinary API: signals, callbacks, forks and
// garbage collection.

namespace headrace {

/// While it lives, this thread's loads, calls and waits call `poll` about ten times a second, and
/// end with `Cancelled` if it returns true. That is how an interpreter gets to handle Ctrl-C. A
/// wait that ends so leaves its work running.
class PollScope {
 public:
  using Poll = bool (*)();

  /// With null, nothing is polled.
  explicit PollScope(Poll poll);
  PollScope(const PollScope&) = delete;
  PollScope& operator=(const PollScope&) = delete;
  ~PollScope();

  /// That of this thread's innermost scope, or null.
  static Poll current();

 private:
  Poll outer_;
};

/// For a kernel or an observer that runs another language's code. While it lives, what this thread
/// asks of Headrace is no part of the call that it is in, so that call's timeout or cancellation
/// does not unwind through that code.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

/// Has `handler` called in each forked child, before any other code runs there.
void on_fork_in_child(void (*handler)());

/// The buffers of a queued call that failed are kept alive until someone has seen its error, so
/// that calls which read them fail too. This lets go of those for which `is_unreachable` says that
/// no later call can be given them. Call it whenever a buffer is queued: it looks only now and
/// then.
void release_unreachable_buffers(bool (*is_unreachable)(const Tensor& buffer));

}  // namespace headrace
