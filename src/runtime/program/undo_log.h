#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

namespace headrace {

/// What a call has overwritten of variables that it updates in place, so that a failure can leave
/// them as they were. Appending overwrites nothing, and needs no entry.
class UndoLog {
 public:
  /// Before those bytes change. Any of the call's threads may ask.
  void keep(std::span<std::byte> bytes) {
    const std::scoped_lock lock(mutex_);
    old_bytes_.append_range(bytes);
    entries_.push_back({bytes, old_bytes_.size() - bytes.size()});
  }

  /// These two are for when the call's kernels have ended.
  void commit() noexcept {
    entries_.clear();
    old_bytes_.clear();
  }

  void roll_back() noexcept {
    for (; !entries_.empty(); entries_.pop_back()) {
      const auto [place, offset] = entries_.back();
      std::copy_n(old_bytes_.data() + offset, place.size(), place.data());
    }
    old_bytes_.clear();
  }

 private:
  struct Entry {
    std::span<std::byte> place;
    std::size_t offset;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::vector<std::byte> old_bytes_;
};

}  // namespace headrace
