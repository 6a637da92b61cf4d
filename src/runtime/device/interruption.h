#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "base/checkpoint.h"
#include "runtime/device/device.h"

namespace headrace {

/// The moment that a timeout ends, from now. Throws `InputError` if it is negative or not a number.
Deadline deadline_after(const std::optional<std::chrono::duration<double>>& timeout);

/// Whether a call must stop, and why. All the threads of a call check it between kernels, and
/// at the checkpoints within them.
class Interruption final : public StopSource {
 public:
  /// Unwinds a thread of the call. It is no `Error`: the outermost executor throws the real one.
  struct Stopped {};

  /// Returns whether to cancel the call.
  using Poll = bool (*)();

  Interruption() = default;

  /// `poll` is called about ten times a second, and only on the thread that constructs this.
  explicit Interruption(Deadline deadline, Poll poll = nullptr);

  Deadline deadline() const { return deadline_; }

  /// Throws `Stopped` if it is time to.
  void check() override {
    if (state_.load(std::memory_order_relaxed) != State::free) {
      check_closely();
    }
  }

  /// Runs `action` with this as the thread's source, and turns `Stopped` into the reason.
  template <class Action>
  decltype(auto) watch(const Action& action) {
    try {
      const Scope watching(this);
      return action();
    } catch (const Stopped&) {
      throw_reason();
    }
  }

  /// Blocks until the event is reached, checking meanwhile.
  void wait(DeviceEvent& event);

  // Any thread may call these three. The first reason stands.

  /// Returns false if the call is sealed.
  bool cancel() { return stop(State::cancelled); }

  void expire() { stop(State::expired); }

  /// One of the call's threads has an error of its own to report, and the others should stop.
  void fail() { stop(State::failed); }

  bool is_stopped() const { return state_ > State::sealed; }

  /// Passes the point of no return, after which nothing stops the call. If something has already,
  /// it throws the reason instead.
  void seal();

  /// Throws `DeadlineExceeded` or `Cancelled`.
  [[noreturn]] void throw_reason() const;

 private:
  enum class State : std::uint8_t { free, watched, sealed, cancelled, expired, failed };

  void check_closely();
  bool poll() const;
  bool stop(State reason);

  std::atomic<State> state_ = State::free;
  Deadline deadline_ = Deadline::max();

  Poll poll_ = nullptr;
  std::thread::id polling_thread_;
  Deadline next_poll_;
};

}  // namespace headrace
