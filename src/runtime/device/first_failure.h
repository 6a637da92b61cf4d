#pragma once

#include <exception>

#include "runtime/device/interruption.h"

namespace headrace {

/// Carries an error from any thread of a call to the one that waits for them, and stops the others.
class FirstFailure {
 public:
  explicit FirstFailure(Interruption& interruption) : interruption_(interruption) {}

  template <class Action>
  void guard(const Action& action) noexcept {
    try {
      action();
    } catch (const Interruption::Stopped&) {
      // Whoever stopped the call has the reason.
    } catch (...) {
      if (!has_failed_.exchange(true)) {
        error_ = std::current_exception();
      }
      interruption_.fail();
    }
  }

  /// For a call that is stopped, once no action is running.
  [[noreturn]] void rethrow() const {
    if (error_) {
      std::rethrow_exception(error_);
    }
    throw Interruption::Stopped();
  }

 private:
  Interruption& interruption_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
};

}  // namespace headrace
