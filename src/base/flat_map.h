#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <variant>
#include <vector>

namespace headrace {

/// Folds one more number into a hash. The factor is 2^64 over the golden ratio.
constexpr std::uint64_t mix_hash(std::uint64_t hash, std::uint64_t number) {
  const std::uint64_t product = (hash ^ number) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 32);
}

/// A table with an entry for each node or value of a graph. In a large graph the standard ones take
/// a third of a load, since each entry is an allocation and each lookup misses the cache three
/// times. It only grows, and an insertion may move the entries.
template <class Key, class Mapped>
class FlatMap {
 public:
  bool empty() const { return entries_.empty(); }

  bool contains(const Key& key) const { return find(key) != nullptr; }

  /// Null if there is none.
  const Mapped* find(const Key& key) const {
    const std::uint32_t entry = empty() ? none : slots_[search(key, hash_of(key))].entry;
    return entry == none ? nullptr : &entries_[entry].second;
  }

  /// Throws `std::out_of_range` if there is none.
  const Mapped& at(const Key& key) const {
    return entries_.at(empty() ? none : slots_[search(key, hash_of(key))].entry).second;
  }

  Mapped& operator[](const Key& key) { return try_emplace(key).first; }

  /// The key's entry, and whether it is the new one.
  std::pair<Mapped&, bool> try_emplace(const Key& key, Mapped mapped = {}) {
    if (2 * entries_.size() >= slots_.size()) {
      grow();
    }

    const std::uint32_t hash = hash_of(key);
    Slot& slot = slots_[search(key, hash)];
    const bool is_new = slot.entry == none;
    if (is_new) {
      entries_.emplace_back(key, std::move(mapped));
      slot = {hash, static_cast<std::uint32_t>(entries_.size() - 1)};
    }
    return {entries_[slot.entry].second, is_new};
  }

  /// Whether the key is new.
  bool insert(const Key& key) { return try_emplace(key).second; }

 private:
  static constexpr std::uint32_t none = -1;

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t entry = none;
  };

  static std::uint32_t hash_of(const Key& key) {
    return static_cast<std::uint32_t>(mix_hash(0, std::hash<Key>()(key)));
  }

  /// The slot that has the key, or else the free one where it belongs.
  std::size_t search(const Key& key, std::uint32_t hash) const {
    for (std::size_t probe = hash;; ++probe) {
      const std::size_t place = probe & (slots_.size() - 1);
      const Slot& slot = slots_[place];
      if (slot.entry == none || (slot.hash == hash && entries_[slot.entry].first == key)) {
        return place;
      }
    }
  }

  void grow() {
    std::vector<Slot> larger(std::max<std::size_t>(16, 2 * slots_.size()));

    for (const Slot& slot : std::exchange(slots_, std::move(larger))) {
      if (slot.entry != none) {
        slots_[search(entries_[slot.entry].first, slot.hash)] = slot;
      }
    }
  }

  /// A power of two, at most half of them in use.
  std::vector<Slot> slots_;
  std::vector<std::pair<Key, Mapped>> entries_;
};

template <class Key>
using FlatSet = FlatMap<Key, std::monostate>;

}  // namespace headrace
