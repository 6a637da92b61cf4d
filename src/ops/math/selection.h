#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <span>

#include "base/checkpoint.h"
#include "ops/math/total_order.h"
#include "platform/wide_vectors.h"

// Ways to find the best elements of lines. All compare integer keys, of which the larger is the
// better, and among equals take the earlier element.

namespace headrace {

/// Gives the keys of one ranking.
template <class T>
struct RankingKeys {
  using Key = OrderKey<T>;

  /// All ones to turn the order over.
  Key flip = 0;

  /// All ones if NaN is to stay the best even so.
  Key keeps_nan = 0;

  Key operator()(T number) const {
    const Key key = order_key(number);
    if constexpr (std::is_floating_point_v<T>) {
      return key ^ flip ^ (key == std::numeric_limits<Key>::max() ? keeps_nan : 0);
    } else {
      return key ^ flip;
    }
  }
};

/// The index of the best of a dense line, or of the last among equals.
template <class T>
std::int64_t select_one(std::span<const T> line, RankingKeys<T> key_of, bool prefers_last) {
  using Key = OrderKey<T>;
  constexpr std::int64_t block_size = 256;
  constexpr Key lowest = std::numeric_limits<Key>::min();
  const std::int64_t length = std::ssize(line);

  // One pass finds the block, and a second over that block the place.
  Key best = lowest;
  std::int64_t start = 0;
  for (std::int64_t first = 0; first < length; first += block_size) {
    Key peak = lowest;
    for (const T number : line.subspan(first, std::min(block_size, length - first))) {
      peak = std::max(peak, key_of(number));
    }
    start = peak > best || (prefers_last && peak == best) ? first : start;
    best = std::max(best, peak);
  }

  // As one loop, these would not become vectors.
  const T* block = line.data() + start;
  const auto count = static_cast<Key>(std::min(block_size, length - start));
  const Key direction = prefers_last ? 0 : -1;

  std::array<Key, block_size> places;
  for (Key index = 0; index < count; ++index) {
    places[index] = key_of(block[index]) == best ? index ^ direction : lowest;
  }
  Key place = lowest;
  for (Key index = 0; index < count; ++index) {
    place = std::max(place, places[index]);
  }
  return start + (place ^ direction);
}

/// A few of the best of many lines at once, with a vector lane for each line and no branch.
template <class T>
class LaneSelection {
 public:
  using Key = OrderKey<T>;

  static constexpr std::int64_t most_lines = 256;
  static constexpr std::int64_t most_chosen = 8;
  static constexpr std::int64_t longest_line = std::numeric_limits<std::int32_t>::max();

  LaneSelection(std::int64_t lines, std::int64_t chosen) : lines_(lines), chosen_(chosen) {}

  /// Takes the next element of each line. Those are `stride` apart.
  void add(const T* elements, std::int64_t stride, RankingKeys<T> key_of, Key index) {
    const std::int64_t lines = lines_;
    Lanes fresh;
    if (stride == 1) {
      std::transform(elements, elements + lines, fresh.begin(), key_of);
    } else {
      for (std::int64_t line = 0; line < lines; ++line) {
        fresh[line] = key_of(elements[line * stride]);
      }
    }

    if (held_ < chosen_) {
      std::copy_n(fresh.begin(), lines, keys_[held_].begin());
      std::fill_n(indices_[held_].begin(), lines, index);
      ++held_;
    }

    // A step of an insertion sort, from the last place up.
    for (std::int64_t place = held_ - 1; place > 0; --place) {
      HEADRACE_INDEPENDENT_ROUNDS
      for (std::int64_t line = 0; line < lines; ++line) {
        const Key key = fresh[line];
        const Key own = keys_[place][line];
        const Key above = keys_[place - 1][line];
        const Key kept = pick(key > own, index, indices_[place][line]);
        indices_[place][line] = pick(key > above, indices_[place - 1][line], kept);
        keys_[place][line] = std::min(std::max(key, own), above);
      }
    }
    for (std::int64_t line = 0; line < lines; ++line) {
      const Key key = fresh[line];
      const Key own = keys_[0][line];
      indices_[0][line] = pick(key > own, index, indices_[0][line]);
      keys_[0][line] = std::max(key, own);
    }
  }

  std::int64_t index(std::int64_t line, std::int64_t place) const { return indices_[place][line]; }

 private:
  using Lanes = std::array<Key, most_lines>;

  /// With a condition the compiler would make a masked store, which is slow on AMD's processors.
  static Key pick(bool condition, Key x, Key y) { return y ^ ((x ^ y) & -Key{condition}); }

  std::int64_t lines_;
  std::int64_t chosen_;
  std::int64_t held_ = 0;
  std::array<Lanes, most_chosen> keys_;
  std::array<Lanes, most_chosen> indices_;
};

/// So large a share of a line is selected among all its elements, and a smaller one in a heap.
constexpr std::int64_t selection_room(std::int64_t length, std::int64_t chosen) {
  return chosen >= length / 16 ? length : chosen;
}

/// Leaves the `chosen` best at the front, in order.
template <class Bits>
void sort_best(std::span<Bits> entries, std::int64_t chosen) {
  Pacer pacer;
  const auto is_better = [&](Bits left, Bits right) {
    pacer.advance(1);
    return left > right;
  };
  std::nth_element(entries.begin(), entries.begin() + chosen, entries.end(), is_better);
  std::sort(entries.begin(), entries.begin() + chosen, is_better);
}

/// Puts `entry` in the place of a heap's top, which is its worst.
template <class Bits>
void replace_worst(std::span<Bits> heap, Bits entry) {
  std::size_t hole = 0;
  for (std::size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
    child += child + 1 < heap.size() && heap[child + 1] < heap[child] ? 1 : 0;
    if (entry < heap[child]) {
      break;
    }
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = entry;
}

/// Fills `entries` with the best of one line, as `RankedIndex`es in any order.
template <class Bits, class T>
void select_many(const T* line, std::int64_t length, std::int64_t stride, RankingKeys<T> key_of,
                 std::span<Bits> entries) {
  using Key = OrderKey<T>;
  constexpr std::int64_t block_size = 32;

  for (std::int64_t index = 0; index < std::ssize(entries); ++index) {
    entries[index] = RankedIndex<Bits>::of(key_of(line[index * stride]), index);
  }
  if (std::ssize(entries) < length) {
    std::ranges::make_heap(entries, std::greater());
  }

  const auto worst_key = [&] {
    return key_of(line[RankedIndex<Bits>::index_in(entries[0]) * stride]);
  };
  Key worst = worst_key();
  Pacer pacer;

  for (std::int64_t first = std::ssize(entries); first < length; first += block_size) {
    const std::int64_t count = std::min(block_size, length - first);
    pacer.advance(count);

    // A bit for each that beats the worst so far. Most blocks of a long line have none.
    std::uint32_t candidates = ~0U >> (block_size - count);
    if (stride == 1 && count == block_size) {
      candidates = 0;
      for (std::uint32_t index = 0; index < block_size; ++index) {
        candidates |= std::uint32_t{key_of(line[first + index]) > worst} << index;
      }
    }

    for (; candidates != 0; candidates &= candidates - 1) {
      const std::int64_t index = first + std::countr_zero(candidates);
      if (const Key key = key_of(line[index * stride]); key > worst) {
        replace_worst(entries, RankedIndex<Bits>::of(key, index));
        worst = worst_key();
      }
    }
  }
}

}  // namespace headrace
