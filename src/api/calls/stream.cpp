#include "headrace/stream.h"

#include "api/calls/task_queue.h"
#include "api/devices/builtins.h"
#include "base/errors.h"
#include "base/memory_budget.h"
#include "headrace/embedding.h"

namespace headrace {
namespace {

/// Waits for a `Task` or a `Marker`, and meanwhile calls the thread's poll function if it has one.
template <class Waited>
void wait_for(Waited& waited, std::optional<Seconds> timeout) {
  // How long a wait may take to notice Ctrl-C.
  constexpr std::chrono::milliseconds time_between_polls(50);

  const Deadline deadline = deadline_after(timeout);
  const PollScope::Poll poll = PollScope::current();

  while (true) {
    const Deadline next = poll == nullptr
                              ? deadline
                              : std::min(deadline, Deadline::clock::now() + time_between_polls);
    if (waited.wait_until(next)) {
      return;
    }
    if (poll != nullptr && poll()) {
      fail<Cancelled>("the wait was interrupted, and the work goes on");
    }
    if (next == deadline) {
      fail<Timeout>("the work has not ended after {} s, and goes on", timeout->count());
    }
  }
}

}  // namespace

bool Event::done() const {
  return marker_->wait_until(Deadline::clock::now());
}

void Event::synchronize(std::optional<Seconds> timeout) const {
  wait_for(*marker_, timeout);
  marker_->report_failures();
}

Stream::Stream(std::string_view device) : queue_(std::make_shared<TaskQueue>()) {
  find_device(device);
}

Stream::Stream(std::string_view device, void* handle) {
  const Device& found = find_device(device);
  if (found.is_host()) {
    fail<InputError>("only a stream of a GPU can wrap a handle");
  }
  queue_ = std::make_shared<TaskQueue>(TaskQueue::Foreign{&found, handle});
}

bool Stream::wraps_handle() const {
  return queue_->is_foreign();
}

const std::shared_ptr<TaskQueue>& queue_of(const Stream& stream) {
  return stream.queue_;
}

void Stream::synchronize(std::optional<Seconds> timeout) const {
  record().synchronize(timeout);
}

Event Stream::record() const {
  return Event(queue_->record());
}

void Stream::wait(const Event& event) const {
  queue_->wait(event.marker_);
}

TensorMap Future::result(std::optional<Seconds> timeout) const {
  wait(timeout);
  return *peek();
}

void Future::wait(std::optional<Seconds> timeout) const {
  wait_for(*task_, timeout);
  task_->mark_seen();
}

std::optional<TensorMap> Future::peek() const {
  if (!done()) {
    return std::nullopt;
  }

  return reporting_lack_of_memory([&] {
    TensorMap results;
    const std::vector<CallOutput>& outputs = task_->outputs();
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].requested) {
        results.set(output_names_[index], outputs[index].tensor);
      }
    }
    return results;
  });
}

bool Future::done() const {
  return task_->wait_until(Deadline::clock::now());
}

bool Future::cancel() const {
  return task_->cancel();
}

void Future::on_done(std::function<void()> callback) const {
  task_->on_done(std::move(callback));
}

}  // namespace headrace
