#include "api/task_queue.h"

#include <algorithm>

#include "api/arguments.h"
#include "cpu/streams.h"

namespace headrace {
namespace {

/// A program that never looks at its errors must not keep them all.
constexpr std::size_t most_failures = 64;

bool any_overlap(std::span<const Tensor> left, std::span<const Tensor> right) {
  return std::ranges::any_of(left, [&](const Tensor& tensor) {
    return std::ranges::any_of(right,
                               [&](const Tensor& other) { return may_overlap(tensor, other); });
  });
}

template <class Action>
std::shared_ptr<Task> task_for(Action action) {
  const auto body = [action = std::move(action)](auto&&... /*call*/) { action(); };
  return std::make_shared<Task>(body, std::vector<Tensor>(), std::vector<CallOutput>());
}

}  // namespace

void Marker::report_failures() const {
  const Moment now = next_moment();
  for (const Failure& failure : failures_) {
    *failure.reported_at = std::min(failure.reported_at->load(), now);
  }
  if (!failures_.empty()) {
    std::rethrow_exception(failures_.front().task->error());
  }
}

TaskQueue::TaskQueue() : stream_(cpu::make_queue()) {}

void TaskQueue::push(std::shared_ptr<Task> task) {
  using Entry = std::pair<std::shared_ptr<TaskQueue>, std::shared_ptr<Task>>;

  const auto run = [](void* context, std::size_t /*argument*/) noexcept {
    const std::unique_ptr<Entry> entry(static_cast<Entry*>(context));
    entry->first->run(entry->second);
  };

  auto entry = std::make_unique<Entry>(shared_from_this(), std::move(task));
  stream_->issue({run, entry.get()});
  static_cast<void>(entry.release());
}

std::shared_ptr<Marker> TaskQueue::record() {
  auto marker = std::make_shared<Marker>();
  marker->event_ = cpu::make_event();
  marker->task_ = task_for([this, weak = std::weak_ptr(marker)] {
    if (const std::shared_ptr<Marker> wanted = weak.lock()) {
      wanted->failures_ = failures_;
    }
  });

  push(marker->task_);
  stream_->record(*marker->event_);
  return marker;
}

void TaskQueue::wait(const std::shared_ptr<Marker>& marker) {
  stream_->wait(marker->event());

  push(task_for([this, marker] {
    for (const Failure& failure : marker->failures_) {
      add_failure({failure.task, failure.spoils_buffers});
    }
  }));
}

void TaskQueue::run(const std::shared_ptr<Task>& task) {
  std::erase_if(failures_, [&](const Failure& failure) {
    return std::min(failure.reported_at->load(), failure.task->seen_at()) < task->queued_at();
  });

  task->run([this](std::span<const Tensor> inputs) { refuse_spoiled(inputs); });

  if (task->error()) {
    add_failure({task});
    return;
  }
  for (Failure& failure : failures_) {
    failure.spoils_buffers =
        failure.spoils_buffers && !any_overlap(task->buffers(), failure.task->buffers());
  }
}

/// Work that was queued to read a failed task's buffer would give wrong numbers, so it fails too.
void TaskQueue::refuse_spoiled(std::span<const Tensor> inputs) const {
  for (const Failure& failure : failures_) {
    if (failure.spoils_buffers && any_overlap(inputs, failure.task->buffers())) {
      std::rethrow_exception(failure.task->error());
    }
  }
}

void TaskQueue::add_failure(Failure failure) {
  if (std::ranges::count(failures_, failure.task, &Failure::task) > 0) {
    return;
  }

  // The first is the one to report, and the latest are those whose buffers are about to be read.
  if (failures_.size() == most_failures) {
    failures_.erase(failures_.begin() + 1);
  }
  failures_.push_back(std::move(failure));
}

}  // namespace headrace
