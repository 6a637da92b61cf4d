#include "api/calls/task_queue.h"

#include <algorithm>

#include "api/calls/poisoned_memory.h"
#include "api/devices/builtins.h"

namespace headrace {
namespace {

/// A program that never looks at its errors must not keep them all.
constexpr std::size_t most_failures = 64;

thread_local const TaskQueue* running_queue = nullptr;

template <class Action>
std::shared_ptr<Task> task_for(Action action) {
  const auto body = [action = std::move(action)](auto&&... /*call*/) { action(); };
  return std::make_shared<Task>(body, std::vector<Tensor>(), std::vector<CallOutput>());
}

void wait_for_foreign_work(DeviceEvent* end) noexcept {
  try {
    if (end != nullptr) {
      end->wait_until(Deadline::max());
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the task will meet the same failure
  }
}

}  // namespace

void Marker::report_failures() const {
  const Moment now = next_moment();
  std::exception_ptr first = task_->error();

  for (const Failure& failure : failures_) {
    if (Moment unreported = never; failure.reported_at->compare_exchange_strong(unreported, now)) {
      failure.task->mark_reported();
      first = first ? first : failure.task->error();
    }
  }
  if (first) {
    // This also covers the failed tasks that did not fit in the list of `most_failures`.
    poisoned_memory::mark_reported(queue_number_, task_->queued_at());
    std::rethrow_exception(first);
  }
}

TaskQueue::TaskQueue(std::optional<Foreign> foreign)
    : stream_(host_device().make_queue()), foreign_(foreign) {}

void TaskQueue::push(const std::shared_ptr<Task>& task) {
  enqueue(task);

  // The foreign stream can only wait for launches, and the task has yet to make them. Holding it on
  // a flag instead would deadlock as soon as the task waits for the default stream or the whole
  // device, as freeing memory and loading a kernel do.
  if (foreign_ && running_queue != this) {
    task->wait_until(Deadline::max());
  }
}

void TaskQueue::enqueue(const std::shared_ptr<Task>& task) {
  struct Entry {
    std::shared_ptr<TaskQueue> queue;
    std::list<Failure> failure;
    std::unique_ptr<DeviceEvent> foreign_work;
  };

  const auto run = [](void* context, std::size_t /*argument*/) noexcept {
    const std::unique_ptr<Entry> entry(static_cast<Entry*>(context));
    wait_for_foreign_work(entry->foreign_work.get());
    entry->queue->run(entry->failure);
  };

  host_device().require_worker();
  auto entry = std::make_unique<Entry>(
      Entry{shared_from_this(),
            {{task}},
            foreign_ ? foreign_->device->mark_foreign_work(foreign_->handle) : nullptr});
  poisoned_memory::expect(*task);

  ++unfinished_;
  try {
    stream_->issue({run, entry.get()});
  } catch (...) {
    --unfinished_;
    poisoned_memory::forget(*task);
    throw;
  }
  static_cast<void>(entry.release());
}

std::shared_ptr<Marker> TaskQueue::record() {
  auto marker = std::make_shared<Marker>();
  marker->queue_number_ = number_;
  marker->event_ = host_device().make_event();
  marker->task_ = task_for([this, weak = std::weak_ptr(marker)] {
    if (const std::shared_ptr<Marker> wanted = weak.lock()) {
      wanted->failures_ = failures_;
    }
  });

  enqueue(marker->task_);
  stream_->record(*marker->event_);
  return marker;
}

void TaskQueue::wait(const std::shared_ptr<Marker>& marker) {
  stream_->wait(marker->event());

  push(task_for([this, marker] {
    for (const Failure& failure : marker->failures_) {
      std::list<Failure> own = {{failure.task}};
      add_failure(own);
    }
  }));
}

void TaskQueue::run(std::list<Failure>& failure) noexcept {
  const std::shared_ptr<Task> task = failure.front().task;
  std::erase_if(failures_, [&](const Failure& earlier) {
    return std::min(earlier.reported_at->load(), earlier.task->seen_at()) < task->queued_at();
  });

  running_queue = this;
  task->run();
  running_queue = nullptr;

  poisoned_memory::note(task, number_);
  if (task->error()) {
    add_failure(failure);
  }
  --unfinished_;
}

void TaskQueue::catch_up(Interruption& interruption) {
  if (unfinished_ > 0 && running_queue != this) {
    const std::unique_ptr<DeviceEvent> end = host_device().make_event();
    stream_->record(*end);
    interruption.wait(*end);
  }
}

void TaskQueue::add_failure(std::list<Failure>& failure) noexcept {
  if (std::ranges::contains(failures_, failure.front().task, &Failure::task)) {
    return;
  }

  // A full list keeps its oldest entries, since `synchronize` throws the first, and the newest,
  // which the user is least likely to have seen through its future.
  if (failures_.size() == most_failures) {
    failures_.pop_back();
  }
  failures_.splice(failures_.end(), failure);
}

}  // namespace headrace
