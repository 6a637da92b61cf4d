#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <cstdint>
#include <functional>

namespace headrace {

/// Folds one more number into a hash. The factor is 2^64 over the golden ratio.
constexpr std::uint64_t mix_hash(std::uint64_t hash, std::uint64_t number) {
  const std::uint64_t product = (hash ^ number) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 32);
}

/// The tables below index by a hash's low bits, which `std::hash` leaves zero for a pointer.
struct MixedHash {
  template <class Key>
  std::size_t operator()(const Key& key) const {
    return mix_hash(0, std::hash<Key>()(key));
  }
};

/// For tables with an entry for each node or value. In a large graph `std::unordered_map` takes a
/// third of a load, since each entry is an allocation. An insertion may move the entries.
template <class Key, class Mapped>
using FlatMap = tsl::robin_map<Key, Mapped, MixedHash>;

template <class Key>
using FlatSet = tsl::robin_set<Key, MixedHash>;

}  // namespace headrace
