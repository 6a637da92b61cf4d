#include "api/calls/task.h"

#include <utility>

#include "api/calls/poisoned_memory.h"
#include "base/errors.h"
#include "base/memory_budget.h"
#include "platform/fork.h"
#include "platform/spin.h"
#include "platform/timed_wait.h"

namespace headrace {
namespace {

template <class Action>
std::exception_ptr error_of(const Action& action) noexcept {
  try {
    reporting_lack_of_memory(action);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

Moment next_moment() {
  static std::atomic<Moment> last = 0;
  return ++last;
}

Task::Task(Body body, std::vector<Tensor> inputs, std::vector<CallOutput> outputs,
           Deadline deadline)
    : fork_count_(fork_count()),
      body_(std::move(body)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      interruption_(deadline) {
  for (const CallOutput& output : outputs_) {
    if (output.tensor) {
      buffers_.push_back(output.tensor);
    }
  }
}

void Task::cancel_on(const std::stop_token& token) {
  if (token.stop_possible()) {
    stop_callback_.emplace(token, [weak = weak_from_this()] {
      if (const std::shared_ptr<Task> task = weak.lock()) {
        task->cancel();
      }
    });
  }
}

void Task::run() noexcept {
  std::unique_lock lock(mutex_);
  if (state_ != State::queued) {
    return;
  }
  state_ = State::running;
  lock.unlock();

  std::exception_ptr error = error_of([&] {
    poisoned_memory::refuse(*this, inputs_);
    body_(inputs_, outputs_, interruption_);
    interruption_.seal();
  });

  // It may hold the last reference to a model, which should not be freed under the lock.
  body_ = nullptr;

  lock.lock();
  end(std::move(lock), std::move(error));
}

void Task::end(std::unique_lock<std::mutex> lock, std::exception_ptr error) {
  error_ = std::move(error);
  inputs_.clear();
  if (error_) {
    outputs_.clear();
  }

  const std::vector<std::function<void()>> callbacks = std::exchange(callbacks_, {});
  state_ = State::done;
  lock.unlock();

  ended_.notify_all();
  for (const std::function<void()>& callback : callbacks) {
    callback();
  }
}

void Task::end_unstarted(std::unique_lock<std::mutex> lock) {
  const Body unused = std::exchange(body_, nullptr);
  end(std::move(lock), error_of([&] { interruption_.throw_reason(); }));
}

bool Task::cancel() {
  end_if_forked();
  if (state_ == State::done) {
    return false;
  }

  std::unique_lock lock(mutex_);
  if (state_ == State::done || !interruption_.cancel()) {
    return false;
  }

  mark_seen();
  if (state_ == State::queued) {
    end_unstarted(std::move(lock));
  }
  return true;
}

bool Task::wait_until(Deadline deadline) {
  const auto is_done = [&] { return state_ == State::done; };
  end_if_forked();
  if (is_done()) {
    return true;
  }

  spin_until([&] { return is_done() || Deadline::clock::now() >= deadline; });
  std::unique_lock lock(mutex_);

  // A running task checks its own deadline. No thread watches a queued one, so its waiter does.
  const Deadline expiry = interruption_.deadline();
  if (expiry != Deadline::max() && expiry <= deadline && !wait_on(ended_, lock, expiry, is_done) &&
      state_ == State::queued) {
    interruption_.expire();
    end_unstarted(std::move(lock));
    return true;
  }
  return wait_on(ended_, lock, deadline, is_done);
}

void Task::on_done(std::function<void()> callback) {
  end_if_forked();
  if (state_ != State::done) {
    const std::scoped_lock lock(mutex_);
    if (state_ != State::done) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  callback();
}

const std::vector<CallOutput>& Task::outputs() const {
  if (error_) {
    std::rethrow_exception(error_);
  }
  return outputs_;
}

/// A forked child lacks the thread that would run the task, so there it ends as cancelled. That
/// thread may have held the mutex at the fork, so this does not take it.
void Task::end_if_forked() {
  if (fork_count_.exchange(fork_count()) != fork_count() && state_ != State::done) {
    error_ = std::make_exception_ptr(
        Cancelled("the work was queued before a fork, and goes on only in the parent process"));
    state_ = State::done;
  }
}

}  // namespace headrace
