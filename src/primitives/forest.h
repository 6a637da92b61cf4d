#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "primitives/primitive.h"

namespace headrace {

/// How the votes for a target are joined. A target that gets none is 0.
enum class Aggregate : std::uint8_t { sum, minimum, maximum };

/// Decision trees in a form that is walked without a branch. `Number` is float or double.
///
/// Every node makes the same test: is a key above its threshold? A key is an integer with the order
/// of a feature's values. NaN is the lowest key or the highest, so a feature whose nodes send it
/// both ways has two columns of keys. A leaf is its own child, so a walk may go on past its end.
template <class Number>
struct Forest {
  using Key = std::conditional_t<sizeof(Number) == 4, std::uint32_t, std::uint64_t>;

  /// No number has these keys, nor those next to them.
  static constexpr Key low_missing = 1;
  static constexpr Key high_missing = std::numeric_limits<Key>::max();

  /// How many walks go on side by side. Keys are stored for so many rows, column by column.
  static constexpr std::uint32_t lanes = 8;

  /// Not for NaN. The two zeros have one key.
  static Key key_of(Number number) {
    constexpr Key sign = Key{1} << (sizeof(Key) * 8 - 1);
    const auto bits = std::bit_cast<Key>(number);
    return (bits & sign) == 0 ? bits + sign : Key{0} - bits;
  }

  struct Column {
    std::int64_t feature = 0;
    Key missing = low_missing;
  };

  struct Node {
    /// In a leaf, the bits of its weight if `has_one_target_per_tree`, and else its number.
    Key threshold = 0;

    /// The column's index, times `lanes`.
    std::uint32_t column = 0;

    /// In bytes from the first node. The second is for a key above the threshold.
    std::array<std::uint32_t, 2> children{};
  };

  struct Tree {
    /// As a child is.
    std::uint32_t root = 0;

    /// The steps that a walk takes before it asks whether all lanes have ended, and the most it
    /// needs.
    std::uint32_t unchecked_depth = 0;
    std::uint32_t depth = 0;

    /// Only if `has_one_target_per_tree`.
    std::uint32_t target = 0;
  };

  struct Vote {
    std::uint32_t target = 0;
    Number weight = 0;
  };

  std::vector<Column> columns;
  std::vector<Node> nodes;
  std::vector<Tree> trees;
  Aggregate aggregate = Aggregate::sum;

  /// Whether each leaf has one vote, for its tree's target, as in boosting.
  bool has_one_target_per_tree = false;

  /// Otherwise, where each leaf's votes begin, and then their end.
  std::vector<std::uint32_t> first_votes;
  std::vector<Vote> votes;
};

template <class Number>
using SharedForest = std::shared_ptr<const Forest<Number>>;

/// Joins the votes of each row's leaves, in the order of the trees.
///
/// Input: dense [rows, features] of `Number`. Output: [rows, targets] of the same.
template <class Number>
inline constexpr Primitive<SharedForest<Number>> forest_primitive{
    sizeof(Number) == 4 ? "forest" : "double_forest"};

}  // namespace headrace
