#pragma once

#include <list>

#include "api/calls/task.h"
#include "headrace/stream.h"

namespace headrace {

/// A task that failed, as one stream knows of it.
struct Failure {
  std::shared_ptr<Task> task;

  /// When a wait on this stream threw its error. A marker's copy shares this with the stream's.
  std::shared_ptr<std::atomic<Moment>> reported_at = std::make_shared<std::atomic<Moment>>(never);
};

/// A point in a `TaskQueue`.
class Marker {
 public:
  const DeviceEvent& event() const { return *event_; }

  bool wait_until(Deadline deadline) const { return task_->wait_until(deadline); }

  /// Once the point is reached: throws the first failure before it that this stream has not
  /// reported. The others then count as reported too.
  void report_failures() const;

 private:
  friend class TaskQueue;

  std::shared_ptr<Task> task_;
  std::uint64_t queue_number_ = 0;
  std::unique_ptr<DeviceEvent> event_;

  /// The queue's, as they stood at the point.
  std::list<Failure> failures_;
};

/// A user's stream. Each task runs as a caller would, on a thread of the pool, since a call may
/// have to wait on the host. Every method is safe from many threads.
class TaskQueue : public std::enable_shared_from_this<TaskQueue> {
 public:
  /// A stream of a device's own API.
  struct Foreign {
    const Device* device = nullptr;
    void* handle = nullptr;
  };

  /// With a foreign stream, each task also waits for the work that was on that when it was pushed.
  explicit TaskQueue(std::optional<Foreign> foreign = {});

  void push(const std::shared_ptr<Task>& task);

  std::shared_ptr<Marker> record();

  /// Failures before the marker count as this queue's too.
  void wait(const std::shared_ptr<Marker>& marker);

  /// Waits for the tasks queued so far, unless this thread is running one of them.
  void catch_up(Interruption& interruption);

 private:
  // Both take one `Failure`, in a list that they can take it from. It is made when its task is
  // queued, since by the time that the task fails there may be no memory.
  void run(std::list<Failure>& failure) noexcept;
  void add_failure(std::list<Failure>& failure) noexcept;

  const std::uint64_t number_ = next_moment();
  std::atomic<std::size_t> unfinished_ = 0;
  std::shared_ptr<DeviceStream> stream_;
  std::optional<Foreign> foreign_;

  /// Those that no user knew of when the last task was queued. Only tasks touch this, in turn.
  std::list<Failure> failures_;
};

const std::shared_ptr<TaskQueue>& queue_of(const Stream& stream);

}  // namespace headrace
