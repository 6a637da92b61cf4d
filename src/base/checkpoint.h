#pragma once

#include <cstdint>

// Lets a timeout or a cancellation reach inside long work. A loop whose time is not bounded by the
// memory that it passes over needs a checkpoint every few milliseconds. `parallel_for` and
// `for_each_index` have their own, so most kernels need no more.

namespace headrace {

/// Decides whether the work of some threads may go on.
class StopSource {
 public:
  /// While it lives, this thread's checkpoints ask that source, or with null do nothing.
  class Scope {
   public:
    explicit Scope(StopSource* source);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    StopSource* outer_;
  };

  /// The calling thread's, or null.
  static StopSource* current();

  /// Throws if the work must stop. Any thread may call it.
  virtual void check() = 0;

 protected:
  ~StopSource() = default;
};

/// Throws if this thread's work must stop. It takes some 10 ns, and may run signal handlers.
void checkpoint();

/// Spaces out the checkpoints of a loop whose rounds are too brief to have one each.
class Pacer {
 public:
  /// Counts work that is done or about to be. A step is about one multiply-add.
  void advance(std::int64_t steps) {
    steps_left_ -= steps;
    if (steps_left_ < 0) [[unlikely]] {
      steps_left_ = steps_between_checkpoints;
      checkpoint();
    }
  }

 private:
  /// Tens of microseconds, beside which a checkpoint cannot be measured.
  static constexpr std::int64_t steps_between_checkpoints = 1 << 15;

  std::int64_t steps_left_ = steps_between_checkpoints;
};

}  // namespace headrace
