#pragma once

#include <list>

#include "api/calls/task.h"
#include "headrace/stream.h"

namespace headrace {

/// An entry in a queue's list of failed tasks. A queue that waits for another's marker inherits its
/// failures, so one task may have an entry in several queues, and each reports it once.
struct Failure {
  std::shared_ptr<Task> task;

  /// When a `synchronize` of this queue reported the error. It is shared with the copies that
  /// markers hold, so that an error reported through one marker is not reported through the next.
  std::shared_ptr<std::atomic<Moment>> reported_at = std::make_shared<std::atomic<Moment>>(never);
};

/// What an `Event` is made of: an empty task in a `TaskQueue`, which ends when its turn comes.
class Marker {
 public:
  const DeviceEvent& event() const { return *event_; }

  bool wait_until(Deadline deadline) const { return task_->wait_until(deadline); }

  /// Call it once the marker is reached. Marks all failures before it as reported, and throws the
  /// error of the first that was not reported already.
  void report_failures() const;

 private:
  friend class TaskQueue;

  std::shared_ptr<Task> task_;
  std::uint64_t queue_number_ = 0;
  std::unique_ptr<DeviceEvent> event_;

  /// A copy of the queue's failures, taken when the marker was reached.
  std::list<Failure> failures_;
};

/// What a `Stream` is made of. Its tasks run in order, each as a blocking call on a thread of the
/// pool. That holds for a GPU's streams too, since a call may have to wait on the host between
/// launches. Every method is safe from many threads.
class TaskQueue : public std::enable_shared_from_this<TaskQueue> {
 public:
  /// A stream that the user made with the device's own API, such as a `cudaStream_t`.
  struct Foreign {
    const Device* device = nullptr;
    void* handle = nullptr;
  };

  /// With a foreign stream, each task first waits for the work that it held at the task's `push`.
  explicit TaskQueue(std::optional<Foreign> foreign = {});

  bool is_foreign() const { return foreign_.has_value(); }

  /// With a foreign stream, it returns when the task has ended, unless this thread is running an
  /// earlier one.
  void push(const std::shared_ptr<Task>& task);

  std::shared_ptr<Marker> record();

  /// Holds back later tasks until the marker is reached, and inherits the failures before it.
  void wait(const std::shared_ptr<Marker>& marker);

  /// Waits for the tasks queued so far, unless this thread is running one of them.
  void catch_up(Interruption& interruption);

 private:
  void enqueue(const std::shared_ptr<Task>& task);

  // `failure` is a list of one entry, which is spliced into `failures_` if the task fails. `push`
  // allocates it ahead of time, since the task may fail for lack of memory.
  void run(std::list<Failure>& failure) noexcept;
  void add_failure(std::list<Failure>& failure) noexcept;

  /// Identifies the queue to `poisoned_memory`.
  const std::uint64_t number_ = next_moment();
  std::atomic<std::size_t> unfinished_ = 0;
  std::shared_ptr<DeviceStream> stream_;
  std::optional<Foreign> foreign_;

  /// The failures that the user did not know of when the latest task to run was queued. Only the
  /// queue's tasks use it, one at a time, so it needs no lock.
  std::list<Failure> failures_;
};

const std::shared_ptr<TaskQueue>& queue_of(const Stream& stream);

}  // namespace headrace
