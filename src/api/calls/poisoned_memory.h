#pragma once

#include "api/calls/task.h"

// A task that fails leaves its buffers with no meaning. Work that was queued to read them, before
// anyone knew, would give wrong numbers, so it fails too. Events order such work across streams, so
// one record for the whole process is right for all of them.

namespace headrace::poisoned_memory {

/// Identifies a `TaskQueue`, and is never reused.
using QueueNumber = std::uint64_t;

/// `expect` is called before a task is queued, and reserves memory. Exactly one of the others must
/// follow: `note` when its turn is over, which poisons or clears its buffers, or `forget` if it
/// could not be queued.
void expect(const Task& task);
void note(const std::shared_ptr<Task>& task, QueueNumber queue) noexcept;
void forget(const Task& task) noexcept;

/// Records that a `synchronize` has reported the failures of the queue's tasks up to that moment.
void mark_reported(QueueNumber queue, Moment queued_before);

/// A failed task's buffer is kept alive until someone has seen the error, which may be never. Now
/// and then, this lets go of those that `is_unreachable` knows no later task can be given.
void drop_unreachable(bool (*is_unreachable)(const Tensor& buffer));

/// Throws the error of a task that has poisoned any of these inputs of the reader.
void refuse(const Task& reader, std::span<const Tensor> inputs);

}  // namespace headrace::poisoned_memory
