#include "headrace/stream.h"

#include "api/calls/task_queue.h"
#include "api/devices/builtins.h"
#include "base/errors.h"
#include "base/memory_budget.h"

namespace headrace {

bool Event::done() const {
  return marker_->wait_until(Deadline::clock::now());
}

void Event::synchronize(std::optional<Seconds> timeout) const {
  if (!marker_->wait_until(deadline_after(timeout))) {
    give_up(*timeout);
  }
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
  if (!task_->wait_until(deadline_after(timeout))) {
    give_up(*timeout);
  }
  task_->mark_seen();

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
