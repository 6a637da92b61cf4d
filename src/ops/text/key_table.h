#pragma once

#include "base/hash.h"
#include "graph/expansion.h"

namespace headrace {

/// Finds the positions of keys in a list of strings or numbers. All NaNs are one key, and so are
/// the two zeros.
class KeyTable {
 public:
  /// Which of several equal keys is found.
  enum class Repeats : std::uint8_t { first, last };

  /// `keys` is contiguous, and holds its text.
  explicit KeyTable(Tensor keys, Repeats repeats = Repeats::first);

  /// The type that `find` takes: string, int64 or float64.
  DataType key_type() const { return key_type_; }

  std::int64_t size() const { return size_; }

  /// `size()` for a key that is not there.
  std::int64_t find(std::string_view key) const { return find_in(strings_, key); }

  std::int64_t find(std::int64_t key) const { return find_in(numbers_, key); }

  std::int64_t find(double key) const;

  /// The same for each element of a contiguous array of strings or int64.
  std::vector<std::int64_t> find_all(const Tensor& keys) const;

 private:
  template <class Key>
  std::int64_t find_in(const FlatMap<Key, std::int64_t>& positions, Key key) const {
    const auto found = positions.find(key);
    return found == positions.end() ? size() : found->second;
  }

  /// It holds the text of `strings_`.
  Tensor keys_;
  std::int64_t size_;
  DataType key_type_;
  FlatMap<std::string_view, std::int64_t> strings_;
  FlatMap<std::int64_t, std::int64_t> numbers_;
};

enum class UnknownKeys : std::uint8_t { come_last, are_errors };

/// The position in the table of each element, as int64. Throws `ModelError` if they are of another
/// kind than its keys.
Value* find_keys(Expansion& node, Value* elements, KeyTable table,
                 UnknownKeys unknown = UnknownKeys::come_last);

}  // namespace headrace
