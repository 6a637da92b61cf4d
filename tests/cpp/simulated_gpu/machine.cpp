#include "machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/memory.h"

headrace::simulation::Counts simulated_counts;
headrace::simulation::Refusal simulated_refusal;

namespace headrace::simulation {
namespace {

/// What CUDA promises of an allocation.
constexpr std::size_t allocation_alignment = 256;

/// Filling all of a library's workspace would take longer than the tests.
constexpr std::size_t most_filled_bytes = 1 << 20;

}  // namespace

Machine& Machine::instance() {
  static auto* const machine = new Machine();
  return *machine;
}

void* Machine::allocate(std::size_t bytes) {
  if (bytes > most_bytes_at_once) {
    return nullptr;
  }

  const std::size_t mapped = round_up(bytes, getpagesize());
  auto* start = static_cast<std::byte*>(
      mmap(nullptr, mapped + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

  mprotect(start, mapped, PROT_READ | PROT_WRITE);
  std::fill_n(start, std::min(mapped, most_filled_bytes), std::byte{0xff});
  mprotect(start, mapped, PROT_NONE);

  void* first = start + mapped - round_up(bytes, allocation_alignment);
  const std::scoped_lock lock(mutex_);
  mappings_[first] = {start, mapped};
  ++simulated_counts.allocations_held;
  return first;
}

void Machine::free(void* start) {
  const std::scoped_lock lock(mutex_);
  const Mapping mapping = mappings_.extract(start).mapped();
  munmap(mapping.start, mapping.bytes + getpagesize());
  --simulated_counts.allocations_held;
}

bool Machine::holds(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.lower_bound(address);
  return found != mappings_.end() &&
         std::less<const void*>()(address, found->second.start + found->second.bytes);
}

const std::shared_ptr<Queue>& Machine::queue_of(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ? default_queue_ : stream->queue;
}

void Machine::push(cudaStream_t stream, Command command) {
  use_context();
  const std::scoped_lock lock(mutex_);

  if (Queue& queue = *queue_of(stream); queue.captured) {
    queue.captured->push_back(std::move(command));
  } else {
    queue.commands.push_back(std::move(command));
  }
}

Point Machine::end_of(cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Queue>& queue = queue_of(stream);
  return {queue, queue->finished + queue->commands.size()};
}

void Machine::reach(const Point& point) {
  const std::scoped_lock lock(mutex_);
  if (point.queue == nullptr || point.queue->finished >= point.position) {
    return;
  }

  if (depth_++ == 0) {
    protect_memory(PROT_READ | PROT_WRITE);
  }
  for (Queue& queue = *point.queue; queue.finished < point.position; ++queue.finished) {
    queue.commands.front()();
    queue.commands.pop_front();
  }
  if (--depth_ == 0) {
    protect_memory(PROT_NONE);
  }
}

void Machine::protect_memory(int protection) const {
  for (const auto& [first, mapping] : mappings_) {
    mprotect(mapping.start, mapping.bytes, protection);
  }
}

}  // namespace headrace::simulation
