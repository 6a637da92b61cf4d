#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "headrace/tensor.h"

// A string is a view, so all that moves elements moves strings too, and none of it copies text.
// Within a call that text is the caller's, a constant's or in the call's pool, and all of those
// last until the call ends. A constant and an output get text of their own.

namespace headrace {

/// Room for text, which stays in its place for as long as the pool lives. Any thread may add to it.
class TextPool {
 public:
  /// Uninitialized. It counts against the thread's `MemoryBudget`.
  char* allocate(std::size_t bytes);

  std::string_view copy(std::string_view text);

  // The rest are for when no other thread adds.

  std::size_t held_bytes() const { return held_bytes_; }

  /// All text stays in its place.
  void swap(TextPool& other) noexcept;

  /// Copies the text that `value` has here to another pool, and makes its elements views of that.
  /// The target may be null if there is no such text.
  void move_text(const Tensor& value, TextPool* target) const;

 private:
  bool holds(std::string_view text) const;

  std::mutex mutex_;
  std::size_t held_bytes_ = 0;

  /// By their ends.
  std::map<const char*, std::shared_ptr<void>, std::less<>> blocks_;

  /// What is left of the last block.
  std::span<char> room_;
};

/// The elements in row-major order.
std::vector<std::string_view> read_strings(const Tensor& array);

/// Whether it has strings for elements, or for keys.
bool holds_strings(const Tensor& value);

/// A contiguous copy that holds its text, if `value` has any, and else `value` itself.
Tensor with_own_text(const Tensor& value);

/// Throws `InputError`, which names the element, unless all strings of `value` are UTF-8.
void require_utf8(const Tensor& value);

}  // namespace headrace
