#include "ops/ml/forest_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/errors.h"

namespace headrace {
namespace {

using Test = Trees::Test;

/// The nodes that can be reached, each after its children. It needs no recursion, since a tree may
/// be as deep as the file is long.
std::vector<std::size_t> children_first(const Trees& trees) {
  enum class State : std::uint8_t { unseen, open, done };

  std::vector<State> states(trees.nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::size_t> pending(trees.roots.rbegin(), trees.roots.rend());

  while (!pending.empty()) {
    const std::size_t index = pending.back();
    const Trees::Node& node = trees.nodes[index];

    if (states[index] != State::unseen || node.test == Test::leaf) {
      if (std::exchange(states[index], State::done) != State::done) {
        order.push_back(index);
      }
      pending.pop_back();
      continue;
    }

    states[index] = State::open;
    for (const std::size_t child : {node.if_false, node.if_true}) {
      if (states[child] == State::open) {
        fail<ModelError>("its trees have a cycle, through the node at position {}", child);
      }
      pending.push_back(child);
    }
  }
  return order;
}

/// For each node, the one target that all leaves below it have their one vote for, if there is one.
std::vector<std::optional<std::int64_t>> find_lone_targets(const Trees& trees,
                                                           std::span<const std::size_t> order) {
  std::vector<std::optional<std::int64_t>> targets(trees.nodes.size());
  for (const std::size_t index : order) {
    const Trees::Node& node = trees.nodes[index];
    if (node.test != Test::leaf && targets[node.if_true] == targets[node.if_false]) {
      targets[index] = targets[node.if_true];
    } else if (node.votes.size() == 1) {
      targets[index] = node.votes.front().target;
    }
  }
  return targets;
}

template <class Number>
class ForestBuilder {
 public:
  Forest<Number> build(const Trees& trees, Aggregate aggregate) {
    const std::vector<std::size_t> order = children_first(trees);
    const auto targets = find_lone_targets(trees, order);

    forest_.aggregate = aggregate;
    forest_.first_votes = {0};
    forest_.has_one_target_per_tree =
        aggregate == Aggregate::sum && std::ranges::all_of(trees.roots, [&](std::size_t root) {
          return targets[root].has_value();
        });

    std::vector<Subtree> built(trees.nodes.size());
    for (const std::size_t index : order) {
      const Trees::Node& node = trees.nodes[index];
      built[index] = node.test == Test::leaf
                         ? add_leaf(node)
                         : add_branch(node, built[node.if_true], built[node.if_false]);
    }

    for (const std::size_t root : trees.roots) {
      const auto [position, depth, mean_depth] = built[root];

      // To ask costs half a step, and a wrong guess at the answer two. Of eight walks, one is
      // likely to go somewhat past the mean.
      const auto unchecked_depth = static_cast<std::uint32_t>(mean_depth) + 3;
      forest_.trees.push_back({position, unchecked_depth + 1 >= depth ? depth : unchecked_depth,
                               depth, static_cast<std::uint32_t>(targets[root].value_or(0))});
    }
    return std::move(forest_);
  }

 private:
  using Key = typename Forest<Number>::Key;
  using Node = typename Forest<Number>::Node;

  static constexpr Key low_missing = Forest<Number>::low_missing;
  static constexpr Key high_missing = Forest<Number>::high_missing;

  struct Subtree {
    std::uint32_t position = 0;
    std::uint32_t depth = 0;

    /// Of a walk that tosses a coin at each node.
    float mean_depth = 0;
  };

  /// The key of the largest `Number` that is at most the threshold, or with `is_strict` below it.
  static Key last_key_within(double threshold, bool is_strict) {
    const auto nearest = static_cast<Number>(threshold);
    const bool is_beyond = is_strict ? nearest >= threshold : nearest > threshold;
    return Forest<Number>::key_of(nearest) - (is_beyond ? 1 : 0);
  }

  std::uint32_t next_position() const {
    const std::size_t bytes = forest_.nodes.size() * sizeof(Node);
    if (bytes > std::numeric_limits<std::uint32_t>::max()) {
      fail<UnsupportedError>("trees of more than {} nodes are not supported", forest_.nodes.size());
    }
    return bytes;
  }

  std::uint32_t column_of(std::int64_t feature, Key missing) {
    if (feature < 0) {
      fail<ModelError>("there is no feature {}", feature);
    }

    const auto [entry, is_new] = columns_.try_emplace({feature, missing}, forest_.columns.size());
    if (is_new) {
      forest_.columns.push_back({feature, missing});
    }
    return entry->second * Forest<Number>::lanes;
  }

  Subtree add_leaf(const Trees::Node& leaf) {
    const std::uint32_t position = next_position();
    Node& node = forest_.nodes.emplace_back(Node{.children = {position, position}});

    if (forest_.has_one_target_per_tree) {
      node.threshold = std::bit_cast<Key>(static_cast<Number>(leaf.votes.front().weight));
      return {position};
    }

    // Most leaves of a random forest are sure of one class, and list the others with 0.
    for (const auto [target, weight] : leaf.votes) {
      if (weight != 0 || forest_.aggregate != Aggregate::sum) {
        forest_.votes.push_back({static_cast<std::uint32_t>(target), static_cast<Number>(weight)});
      }
    }
    node.threshold = forest_.first_votes.size() - 1;
    forest_.first_votes.push_back(forest_.votes.size());
    return {position};
  }

  Subtree add_split(std::uint32_t column, Key threshold, Subtree low, Subtree high) {
    const std::uint32_t position = next_position();
    forest_.nodes.push_back({threshold, column, {low.position, high.position}});
    return {position, 1 + std::max(low.depth, high.depth),
            1 + (low.mean_depth + high.mean_depth) / 2};
  }

  Subtree add_branch(const Trees::Node& node, Subtree if_true, Subtree if_false) {
    switch (node.test) {
      case Test::member:
        return add_set(node.feature, node.members, node.is_true_if_missing, if_true, if_false);
      case Test::equal:
        return add_set(node.feature, {node.threshold}, node.is_true_if_missing, if_true, if_false);
      case Test::unequal:
        // NaN is unequal to everything, whatever the node says of it.
        return add_set(node.feature, {node.threshold}, /*has_missing=*/false, if_false, if_true);
      default:
        break;
    }

    const bool is_low_true = node.test == Test::at_most || node.test == Test::below;
    const bool is_strict = node.test == Test::below || node.test == Test::at_least;
    const Key missing = is_low_true == node.is_true_if_missing ? low_missing : high_missing;

    // Against NaN, every number is false.
    const Key none_true = is_low_true ? low_missing : high_missing - 1;
    const Key threshold =
        std::isnan(node.threshold) ? none_true : last_key_within(node.threshold, is_strict);

    return add_split(column_of(node.feature, missing), threshold, is_low_true ? if_true : if_false,
                     is_low_true ? if_false : if_true);
  }

  Subtree add_set(std::int64_t feature, const std::vector<double>& members, bool has_missing,
                  Subtree inside, Subtree outside) {
    std::vector<Key> keys;
    if (has_missing) {
      keys.push_back(low_missing);
    }
    for (const double member : members) {
      if (static_cast<Number>(member) == member) {
        keys.push_back(Forest<Number>::key_of(static_cast<Number>(member)));
      }
    }

    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    return add_search(column_of(feature, low_missing), keys, inside, outside);
  }

  /// A binary search for the first of the keys that is not below the row's, and then a test for it.
  Subtree add_search(std::uint32_t column, std::span<const Key> keys, Subtree inside,
                     Subtree outside) {
    if (keys.empty()) {
      return outside;
    }
    if (keys.size() == 1) {
      return add_split(column, keys[0], add_split(column, keys[0] - 1, outside, inside), outside);
    }

    const std::size_t half = keys.size() / 2;
    const Subtree low = add_search(column, keys.first(half), inside, outside);
    const Subtree high = add_search(column, keys.subspan(half), inside, outside);
    return add_split(column, keys[half - 1], low, high);
  }

  Forest<Number> forest_;
  std::map<std::pair<std::int64_t, Key>, std::uint32_t> columns_;
};

}  // namespace

template <class Number>
Forest<Number> lay_out_forest(const Trees& trees, Aggregate aggregate) {
  return ForestBuilder<Number>().build(trees, aggregate);
}

template Forest<float> lay_out_forest(const Trees& trees, Aggregate aggregate);
template Forest<double> lay_out_forest(const Trees& trees, Aggregate aggregate);

}  // namespace headrace
