#include "runtime/device/interruption.h"

#include "base/errors.h"
#include "platform/clock.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

/// Soon enough for Ctrl-C. In Python each poll takes the GIL, which can cost 5 ms if it is in use.
constexpr auto time_between_polls = 100ms;

/// How long a blocked thread may take to notice that it should stop.
constexpr auto time_between_checks = 5ms;

}  // namespace

Deadline deadline_after(const std::optional<std::chrono::duration<double>>& timeout) {
  // Anything longer is as good as none, and could overflow the clock.
  constexpr std::chrono::years longest(100);

  if (timeout && !(timeout->count() >= 0)) {
    fail<InputError>("a timeout must be zero or more seconds, but is {}", timeout->count());
  }
  if (!timeout || *timeout > longest) {
    return Deadline::max();
  }
  return Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(*timeout);
}

Interruption::Interruption(Deadline deadline, Poll poll)
    : state_(deadline == Deadline::max() && poll == nullptr ? State::free : State::watched),
      deadline_(deadline),
      poll_(poll) {
  if (deadline != Deadline::max() && Deadline::clock::now() >= deadline) {
    expire();
  }
  if (poll != nullptr) {
    polling_thread_ = std::this_thread::get_id();
    next_poll_ = coarse_now() + time_between_polls;
  }
}

void Interruption::check_closely() {
  const Deadline now = coarse_now();
  if (now >= deadline_) {
    expire();
  }

  if (std::this_thread::get_id() == polling_thread_ && now >= next_poll_ && !is_stopped()) {
    next_poll_ = now + time_between_polls;
    if (poll()) {
      cancel();
    }
  }

  if (is_stopped()) {
    throw Stopped();
  }
}

/// It runs the user's signal handlers, which are no part of the call or of the kernel that it is
/// in.
bool Interruption::poll() const {
  const Scope unwatched(nullptr);
  return poll_();
}

void Interruption::wait(DeviceEvent& event) {
  while (!event.wait_until(Deadline::clock::now() + time_between_checks)) {
    check();
  }
}

bool Interruption::stop(State reason) {
  State state = state_;
  while (state <= State::watched && !state_.compare_exchange_weak(state, reason)) {
  }
  return state != State::sealed;
}

void Interruption::seal() {
  stop(State::sealed);
  if (is_stopped()) {
    throw_reason();
  }
}

void Interruption::throw_reason() const {
  if (state_ == State::expired) {
    throw DeadlineExceeded("the call was stopped by its timeout");
  }
  throw Cancelled("the call was cancelled");
}

}  // namespace headrace
