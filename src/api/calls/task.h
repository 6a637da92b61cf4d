#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "runtime/program/call.h"

namespace headrace {

/// A logical timestamp from one counter for the whole process. It tells whether a task was queued
/// before or after the user learned of another's failure.
using Moment = std::uint64_t;

inline constexpr Moment never = std::numeric_limits<Moment>::max();

Moment next_moment();

/// One piece of work for a user's stream, from when it is queued until its outcome is read. Every
/// method is safe from many threads.
class Task : public std::enable_shared_from_this<Task> {
 public:
  using Body = std::function<void(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                                  Interruption& interruption)>;

  Task(Body body, std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
       Deadline deadline = Deadline::max());

  Moment queued_at() const { return queued_at_; }

  /// When the user first waited for its future or cancelled it, or else `never`.
  Moment seen_at() const { return seen_at_; }

  void mark_seen() { seen_at_ = std::min(seen_at_.load(), next_moment()); }

  /// When the user first knew its outcome: `seen_at`, or when a `synchronize` reported its error.
  Moment known_at() const { return std::min(seen_at_.load(), reported_at_.load()); }

  void mark_reported() { reported_at_ = std::min(reported_at_.load(), next_moment()); }

  Deadline deadline() const { return interruption_.deadline(); }

  /// The caller's buffers that it writes.
  const std::vector<Tensor>& buffers() const { return buffers_; }

  /// Ends the task, unless it has ended already.
  void run() noexcept;

  /// Returns false if it is too late. The caller knows how the task ends, so it counts as seen.
  bool cancel();

  /// Has a request to stop call `cancel`. Only before the task is queued.
  void cancel_on(const std::stop_token& token);

  /// Returns whether it has ended. One whose deadline passes while it is still queued ends here.
  bool wait_until(Deadline deadline);

  void on_done(std::function<void()> callback);

  // These two are for a task that has ended.

  const std::exception_ptr& error() const { return error_; }

  /// Throws its error if it has one.
  const std::vector<CallOutput>& outputs() const;

 private:
  enum class State : std::uint8_t { queued, running, done };

  void end(std::unique_lock<std::mutex> lock, std::exception_ptr error);
  void end_unstarted(std::unique_lock<std::mutex> lock);
  void end_if_forked();

  const Moment queued_at_ = next_moment();
  std::atomic<Moment> seen_at_ = never;
  std::atomic<Moment> reported_at_ = never;
  std::atomic<std::uint64_t> fork_count_;

  Body body_;
  std::vector<Tensor> inputs_;
  std::vector<CallOutput> outputs_;
  std::vector<Tensor> buffers_;
  Interruption interruption_;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::atomic<State> state_ = State::queued;
  std::exception_ptr error_;
  std::vector<std::function<void()>> callbacks_;
  std::optional<std::stop_callback<std::function<void()>>> stop_callback_;
};

}  // namespace headrace
