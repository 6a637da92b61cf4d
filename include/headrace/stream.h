#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/tensor.h"

// Copies of these classes share one object, which any number of threads may use at once. Dropping
// the last copy neither stops work nor waits for it.

namespace headrace {

class Marker;
class Task;
class TaskQueue;

using Seconds = std::chrono::duration<double>;

/// The point that a stream's work had reached when `Stream::record` was called.
class Event {
 public:
  bool done() const;

  /// As `Stream::synchronize`, for the work before the event.
  void synchronize(std::optional<Seconds> timeout = {}) const;

 private:
  friend class Stream;

  explicit Event(std::shared_ptr<Marker> marker) : marker_(std::move(marker)) {}

  std::shared_ptr<Marker> marker_;
};

/// Runs the work that is queued on it in order, and side by side with other streams.
class Stream {
 public:
  explicit Stream(std::string_view device = "cpu");

  /// Wraps a `cudaStream_t`, which must outlive it. Whatever is queued here waits for the work that
  /// was on that stream at the time. Queuing it, or a `wait`, returns only when it has ended, so
  /// that what is put on that stream next follows it.
  Stream(std::string_view device, void* handle);

  bool wraps_handle() const;

  /// Waits for all work queued so far, or throws `Timeout` and leaves it running.
  ///
  /// If some of it failed, here or before an event that this stream waited for, this throws the
  /// first such error that neither a future nor an earlier `synchronize` had reported.
  void synchronize(std::optional<Seconds> timeout = {}) const;

  Event record() const;

  /// Holds back the work that is queued from now on until the event. It returns at once, unless
  /// the stream wraps a handle.
  void wait(const Event& event) const;

 private:
  friend const std::shared_ptr<TaskQueue>& queue_of(const Stream& stream);

  std::shared_ptr<TaskQueue> queue_;
};

/// The outcome of `Model::submit`.
class Future {
 public:
  /// Waits for the call, and returns its outputs or throws its error. If `timeout` passes first, it
  /// throws `Timeout` and leaves the call running.
  TensorMap result(std::optional<Seconds> timeout = {}) const;

  /// Waits as `result` does, but throws no error of the call's own. That still counts as reported,
  /// so no `synchronize` throws it.
  void wait(std::optional<Seconds> timeout = {}) const;

  /// As `result`, but without waiting, and an error that it throws does not count as reported. It
  /// is for code that passes the outcome on to someone who may never look. Nothing until `done`.
  std::optional<TensorMap> peek() const;

  /// Whether the call has ended, and so no longer touches its inputs and buffers.
  bool done() const;

  /// Stops the call, so that it ends with `Cancelled`. Returns false if it is too late for that.
  bool cancel() const;

  /// Has `callback` called once the call has ended, by the thread that ends it, or now if it has.
  /// It must neither throw nor wait for a stream.
  void on_done(std::function<void()> callback) const;

 private:
  friend class BoundCall;

  Future(std::shared_ptr<Task> task, std::vector<std::string> output_names)
      : task_(std::move(task)), output_names_(std::move(output_names)) {}

  std::shared_ptr<Task> task_;
  std::vector<std::string> output_names_;
};

}  // namespace headrace
