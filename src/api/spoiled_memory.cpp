#include "api/spoiled_memory.h"

#include <algorithm>
#include <list>
#include <map>
#include <utility>

#include "api/arguments.h"
#include "base/fork.h"

namespace headrace::spoiled_memory {
namespace {

/// A program that never looks at its errors must not keep all their buffers.
constexpr std::size_t most_ranges = 4096;

/// The task keeps the memory alive, so no other array can come to lie there.
struct Range {
  std::shared_ptr<Task> task;
  std::byte* first = nullptr;
  std::byte* end = nullptr;
};

struct Record {
  ForkSafeMutex mutex;
  std::list<Range> ranges;

  /// By when each task that is still to run was queued, a place for each of its buffers. So noting
  /// it needs no memory.
  std::map<Moment, std::list<Range>> pending;
  std::uint64_t forks_seen = fork_count();
};

// Never destroyed, since work may end during an exit.
Record& record() {
  static auto* const instance = new Record();
  return *instance;
}

Range range_of(const std::shared_ptr<Task>& task, const Tensor& buffer) {
  auto* first = static_cast<std::byte*>(buffer.data());
  return {task, first, first + buffer.element_count() * size_of(buffer.dtype())};
}

void subtract(std::list<Range>& ranges, const Range& written) noexcept {
  try {
    for (Range& range : ranges) {
      if (range.first < written.end && written.first < range.end) {
        if (written.end < range.end) {
          ranges.push_back({range.task, written.end, range.end});
        }
        range.end = std::max(range.first, written.first);
      }
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): too much stays spoiled
  }
}

}  // namespace

void expect(const Task& task) {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  // A child never runs what its parent had queued.
  if (std::exchange(all.forks_seen, fork_count()) != fork_count()) {
    all.pending.clear();
  }
  all.pending.emplace(task.queued_at(), std::list<Range>(task.buffers().size()));
}

void note(const std::shared_ptr<Task>& task) noexcept {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);
  const auto places = all.pending.extract(task->queued_at());

  for (const Tensor& buffer : task->buffers()) {
    subtract(all.ranges, range_of(task, buffer));
    if (task->error() && places) {
      all.ranges.splice(all.ranges.end(), places.mapped(), places.mapped().begin());
      all.ranges.back() = range_of(task, buffer);
    }
  }

  const Moment oldest = all.pending.empty() ? never : all.pending.begin()->first;
  std::erase_if(all.ranges, [&](const Range& range) {
    return range.first == range.end || range.task->known_at() < oldest;
  });
  while (all.ranges.size() > most_ranges) {
    all.ranges.pop_front();
  }
}

void forget(const Task& task) noexcept {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);
  all.pending.erase(task.queued_at());
}

void refuse(const Task& reader, std::span<const Tensor> inputs) {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  for (const Range& range : all.ranges) {
    const Tensor bytes = Tensor::view(DataType::uint8, {range.end - range.first}, range.first);
    const auto reads_it = [&](const Tensor& input) { return may_overlap(input, bytes); };

    if (reader.queued_at() < range.task->known_at() && std::ranges::any_of(inputs, reads_it)) {
      std::rethrow_exception(range.task->error());
    }
  }
}

}  // namespace headrace::spoiled_memory
