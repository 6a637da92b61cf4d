#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace headrace {

/// While it lives, the load on this thread may share its passes over weights with other threads. It
/// is for the layers that know no device, and so no pool. Without one they work alone.
class LoadThreads {
 public:
  using Task = void (*)(const void* context, std::int64_t index, int slot);

  /// As `Host::parallel_for`.
  using ParallelFor = void (*)(std::int64_t count, int threads, Task task, const void* context);

  /// It stays in the second-level cache between two steps, such as a read and a hash, and takes ten
  /// times as long as handing it to a thread.
  static constexpr std::size_t piece_bytes = std::size_t{64} << 10;

  LoadThreads(int count, ParallelFor parallel_for)
      : count_(count), parallel_for_(parallel_for), outer_(std::exchange(current, this)) {}

  LoadThreads(const LoadThreads&) = delete;
  LoadThreads& operator=(const LoadThreads&) = delete;

  ~LoadThreads() { current = outer_; }

  /// The calling one included.
  static int count() { return current == nullptr ? 1 : current->count_; }

  /// Calls `task(index)` for each index below `count`. They begin in order, and the first exception
  /// is thrown here. It may have checkpoints.
  template <class Function>
  static void for_each(std::size_t count, const Function& task) {
    if (current == nullptr) {
      for (std::size_t index = 0; index < count; ++index) {
        task(index);
      }
      return;
    }

    std::atomic<std::size_t> next = 0;
    const auto run_next = [&] { task(next++); };
    const Task call = [](const void* context, std::int64_t /*index*/, int /*slot*/) {
      (*static_cast<decltype(&run_next)>(context))();
    };
    current->parallel_for_(static_cast<std::int64_t>(count), current->count_, call, &run_next);
  }

  static std::size_t count_pieces(std::size_t bytes) {
    return (bytes + piece_bytes - 1) / piece_bytes;
  }

  /// Calls `task(offset, size)` for pieces that cover so many bytes.
  template <class Function>
  static void for_each_piece(std::size_t bytes, const Function& task) {
    for_each(count_pieces(bytes), [&](std::size_t piece) {
      const std::size_t offset = piece * piece_bytes;
      task(offset, std::min(piece_bytes, bytes - offset));
    });
  }

  /// Whether `holds(offset, size)` for all those pieces. It gives up soon after one that fails.
  template <class Predicate>
  static bool all_pieces(std::size_t bytes, const Predicate& holds) {
    // Most searches end in the first piece, and need wake no thread.
    const std::size_t head = std::min(bytes, piece_bytes);
    if (!holds(0, head)) {
      return false;
    }

    std::atomic<bool> all_hold = true;
    for_each_piece(bytes - head, [&](std::size_t offset, std::size_t size) {
      if (all_hold && !holds(head + offset, size)) {
        all_hold = false;
      }
    });
    return all_hold;
  }

 private:
  static inline thread_local const LoadThreads* current = nullptr;

  int count_;
  ParallelFor parallel_for_;
  const LoadThreads* outer_;
};

}  // namespace headrace
