#include "api/calls/poisoned_memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "api/calls/arguments.h"
#include "platform/fork.h"

namespace headrace::poisoned_memory {
namespace {

/// Part of a failed task's buffer. The task keeps the memory alive, so no other array can come to
/// lie there.
struct Stretch {
  std::shared_ptr<Task> task;
  QueueNumber queue = 0;
  const Tensor* buffer = nullptr;
  std::int64_t first = 0;
};

/// By the address where each ends. No two overlap.
using Stretches = std::map<std::int64_t, Stretch>;

/// Spaces out passes over all stretches, so that each turn pays for a bounded number of them.
class SweepSchedule {
 public:
  bool is_due(const Stretches& stretches) {
    constexpr std::size_t stretches_per_turn = 64;

    credit_ += stretches_per_turn;
    const bool is_due = credit_ >= stretches.size();
    credit_ = is_due ? 0 : credit_;
    return is_due;
  }

 private:
  std::size_t credit_ = 0;
};

struct Record {
  ForkSafeMutex mutex;
  Stretches stretches;

  /// By when each task that is still to run was queued, a place for each of its buffers. So noting
  /// it needs no memory.
  std::map<Moment, Stretches> pending;
  std::uint64_t forks_seen = fork_count();

  SweepSchedule sweeps_of_known;
  SweepSchedule sweeps_of_unreachable;
};

// Never destroyed, since work may end during an exit.
Record& record() {
  static auto* const instance = new Record();
  return *instance;
}

/// Returns false if there was no memory to split a stretch, which then stays poisoned as a whole.
bool subtract(Stretches& stretches, Range written) noexcept {
  auto entry = stretches.upper_bound(written.first);

  if (entry != stretches.end() && entry->second.first < written.first) {
    if (entry->first <= written.end()) {
      auto shortened = stretches.extract(entry++);
      shortened.key() = written.first;
      stretches.insert(std::move(shortened));
    } else {
      try {
        stretches.emplace(written.first, entry->second);
      } catch (const std::bad_alloc&) {
        return false;
      }
    }
  }

  while (entry != stretches.end() && entry->first <= written.end()) {
    entry = stretches.erase(entry);
  }
  if (entry != stretches.end()) {
    entry->second.first = std::max(entry->second.first, written.end());
  }
  return true;
}

void refuse_input(const Stretches& stretches, const Task& reader, const Tensor& input) {
  if (input.is_sequence()) {
    for (const Tensor& item : input.items()) {
      refuse_input(stretches, reader, item);
    }
  } else if (input.is_map()) {
    refuse_input(stretches, reader, input.map_keys());
    refuse_input(stretches, reader, input.map_values());
  }

  const Range read = addresses_of(input);
  for (auto entry = stretches.upper_bound(read.first);
       read.count > 0 && entry != stretches.end() && entry->second.first < read.end(); ++entry) {
    if (reader.queued_at() < entry->second.task->known_at()) {
      std::rethrow_exception(entry->second.task->error());
    }
  }
}

}  // namespace

void expect(const Task& task) {
  Stretches places;
  while (places.size() < task.buffers().size()) {
    places.emplace(std::ssize(places), Stretch());
  }

  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  // A child never runs what its parent had queued.
  if (std::exchange(all.forks_seen, fork_count()) != fork_count()) {
    all.pending.clear();
  }
  all.pending.emplace(task.queued_at(), std::move(places));
}

void note(const std::shared_ptr<Task>& task, QueueNumber queue) noexcept {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);
  const auto places = all.pending.extract(task->queued_at());

  for (const Tensor& buffer : task->buffers()) {
    const Range written = addresses_of(buffer);
    if (written.count > 0 && subtract(all.stretches, written) && task->error() && places) {
      auto place = places.mapped().extract(places.mapped().begin());
      place.key() = written.end();
      place.mapped() = {task, queue, &buffer, written.first};
      all.stretches.insert(std::move(place));
    }
  }

  if (all.sweeps_of_known.is_due(all.stretches)) {
    const Moment oldest = all.pending.empty() ? never : all.pending.begin()->first;
    std::erase_if(all.stretches,
                  [&](const auto& entry) { return entry.second.task->known_at() < oldest; });
  }
}

void forget(const Task& task) noexcept {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);
  all.pending.erase(task.queued_at());
}

void mark_reported(QueueNumber queue, Moment queued_before) {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  for (const auto& [end, stretch] : all.stretches) {
    if (stretch.queue == queue && stretch.task->queued_at() < queued_before) {
      stretch.task->mark_reported();
    }
  }
}

void drop_unreachable(bool (*is_unreachable)(const Tensor& buffer)) {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  if (all.sweeps_of_unreachable.is_due(all.stretches)) {
    std::erase_if(all.stretches,
                  [&](const auto& entry) { return is_unreachable(*entry.second.buffer); });
  }
}

void refuse(const Task& reader, std::span<const Tensor> inputs) {
  Record& all = record();
  const std::scoped_lock lock(all.mutex);

  for (std::size_t index = 0; !all.stretches.empty() && index < inputs.size(); ++index) {
    refuse_input(all.stretches, reader, inputs[index]);
  }
}

}  // namespace headrace::poisoned_memory
