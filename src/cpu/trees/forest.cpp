#include "cpu/trees/forest.h"

#include <algorithm>

namespace headrace::cpu {
namespace {

constexpr std::int64_t lanes = Forest<float>::lanes;

/// Each lane's node, as a child is.
using Positions = std::array<std::uint32_t, lanes>;

template <class Node>
const Node& node_at(const Node* nodes, std::uint32_t position) {
  return *reinterpret_cast<const Node*>(reinterpret_cast<const std::byte*>(nodes) + position);
}

/// Takes each lane to its leaf. A lane's keys are `lane_stride` after those of the one before.
template <std::int64_t lane_stride, class Node, class Key>
[[gnu::always_inline]] inline void descend(const Node* nodes, const Key* keys, Positions& positions,
                                           std::uint32_t unchecked_depth, std::uint32_t depth) {
  const auto step = [&] {
#pragma GCC unroll 8
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const Node& node = node_at(nodes, positions[lane]);
      positions[lane] = node.children[(keys + lane * lane_stride)[node.column] > node.threshold];
    }
  };

  const auto have_ended = [&] {
    std::uint32_t differences = 0;
#pragma GCC unroll 8
    for (const std::uint32_t position : positions) {
      differences |= node_at(nodes, position).children[0] ^ position;
    }
    return differences == 0;
  };

  for (std::uint32_t level = 0; level < unchecked_depth; ++level) {
    step();
  }
  for (std::uint32_t level = unchecked_depth; level < depth && !have_ended(); level += 2) {
    step();
    step();
  }
}

/// Adds a leaf's one weight to its tree's target.
template <class Number>
struct SingleVotes {
  static constexpr Number start = 0;

  void cast(std::uint32_t target, typename Forest<Number>::Key leaf, Number* results) const {
    results[target] += std::bit_cast<Number>(leaf);
  }
};

/// Joins each of a leaf's votes. Where they are not summed, NaN marks a target that has had none.
template <class Number, Aggregate aggregate>
struct ListedVotes {
  static constexpr Number start =
      aggregate == Aggregate::sum ? 0 : std::numeric_limits<Number>::quiet_NaN();

  void cast(std::uint32_t /*target*/, typename Forest<Number>::Key leaf, Number* results) const {
    const std::uint32_t end = first_votes[leaf + 1];
    for (std::uint32_t index = first_votes[leaf]; index < end; ++index) {
      Number& result = results[votes[index].target];
      const Number weight = votes[index].weight;

      if constexpr (aggregate == Aggregate::sum) {
        result += weight;
      } else {
        const bool stays = aggregate == Aggregate::minimum ? result < weight : result > weight;
        result = stays ? result : weight;
      }
    }
  }

  const std::uint32_t* first_votes;
  const typename Forest<Number>::Vote* votes;
};

/// Whole groups of rows, a tree at a time.
template <class Number, class Key, class Votes>
[[gnu::noinline]] void walk_groups(const Forest<Number>& forest, std::span<const Key> keys,
                                   std::int64_t keys_per_group, Number* results,
                                   std::int64_t targets, Votes votes) {
  const auto* nodes = forest.nodes.data();

  for (const auto tree : forest.trees) {
    Number* row = results;
    for (const Key* group = keys.data(); group != keys.data() + keys.size();
         group += keys_per_group) {
      Positions positions;
      positions.fill(tree.root);
      descend<1>(nodes, group, positions, tree.unchecked_depth, tree.depth);

#pragma GCC unroll 8
      for (const std::uint32_t position : positions) {
        votes.cast(tree.target, node_at(nodes, position).threshold, row);
        row += targets;
      }
    }
  }
}

template <class Number, class Key, class Votes>
[[gnu::noinline]] void walk_row(const Forest<Number>& forest, const Key* keys, Number* results,
                                Votes votes) {
  const auto* nodes = forest.nodes.data();

  for (std::span trees(forest.trees); !trees.empty();) {
    const std::int64_t count = std::min(lanes, std::ssize(trees));
    Positions positions;
    std::uint32_t unchecked_depth = 0;
    std::uint32_t depth = 0;

#pragma GCC unroll 8
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const auto& tree = trees[std::min(lane, count - 1)];
      positions[lane] = tree.root;
      unchecked_depth = std::max(unchecked_depth, tree.unchecked_depth);
      depth = std::max(depth, tree.depth);
    }
    descend<0>(nodes, keys, positions, unchecked_depth, depth);

#pragma GCC unroll 8
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      if (lane < count) {
        votes.cast(trees[lane].target, node_at(nodes, positions[lane]).threshold, results);
      }
    }
    trees = trees.subspan(count);
  }
}

/// A small tree is read quickly, so the keys are kept few enough for the first-level cache. A large
/// one is worth reading only once for more rows.
template <class Number>
std::int64_t choose_block_rows(const Forest<Number>& forest, std::int64_t bytes_per_group) {
  constexpr std::int64_t fewest_bytes = 16 << 10;
  constexpr std::int64_t most_bytes = 256 << 10;

  const auto tree_bytes = static_cast<std::int64_t>(forest.nodes.size() * sizeof(forest.nodes[0]) /
                                                    std::max<std::size_t>(forest.trees.size(), 1));
  const std::int64_t bytes = std::clamp(4 * tree_bytes, fewest_bytes, most_bytes);
  return lanes * std::max<std::int64_t>(bytes / bytes_per_group, 1);
}

}  // namespace

template <class Number>
ForestKernel<Number>::ForestKernel(SharedForest<Number> forest, const Operands& operands)
    : forest_(std::move(forest)),
      features_(operands.input(0).shape[1]),
      targets_(operands.output().shape[1]),
      keys_per_group_(lanes * std::max<std::int64_t>(std::ssize(forest_->columns), 1)) {
  const std::int64_t rows = operands.input(0).shape[0];
  block_rows_ = std::min(choose_block_rows(*forest_, keys_per_group_ * sizeof(Key)),
                         lanes * divide_up(rows, lanes));
  keys_per_thread_ = block_rows_ / lanes * keys_per_group_;

  // Two cycles for a step.
  auto cycles = static_cast<double>(std::ssize(forest_->columns) + targets_);
  for (const auto& tree : forest_->trees) {
    cycles += 2.0 * (tree.depth + 1);
  }
  work_ = SharedWork(rows, cycles, rows > lanes ? operands.threads : 1, lanes);
}

template <class Number>
void ForestKernel<Number>::write_keys(const Number* rows, std::int64_t count, Key* keys) const {
  for (std::int64_t row = 0; row < count; ++row) {
    Key* key = keys + row / lanes * keys_per_group_ + row % lanes;

    // A leaf reads the first column, even if there is none.
    *key = 0;
    for (const auto& column : forest_->columns) {
      const Number value = rows[row * features_ + column.feature];
      *key = std::isnan(value) ? column.missing : Forest<Number>::key_of(value);
      key += lanes;
    }
  }
}

template <class Number>
template <class Votes>
void ForestKernel<Number>::predict(Range rows, const Launch& launch, Key* keys,
                                   const Votes& votes) const {
  for (std::int64_t first = rows.first; first < rows.end(); first += block_rows_) {
    const std::int64_t count = std::min(block_rows_, rows.end() - first);
    const std::span results(launch.output<Number>() + first * targets_, count * targets_);
    std::ranges::fill(results, Votes::start);
    write_keys(launch.input<Number>(0) + first * features_, count, keys);

    const std::int64_t grouped_keys = count / lanes * keys_per_group_;
    if (grouped_keys > 0) {
      walk_groups(*forest_, std::span<const Key>(keys, grouped_keys), keys_per_group_,
                  results.data(), targets_, votes);
    }
    for (std::int64_t row = count / lanes * lanes; row < count; ++row) {
      walk_row(*forest_, keys + grouped_keys + row % lanes, &results[row * targets_], votes);
    }

    if (std::isnan(Votes::start)) {
      std::ranges::replace_if(results, [](Number result) { return std::isnan(result); }, 0);
    }
  }
}

template <class Number>
void ForestKernel<Number>::launch(const Launch& launch) const {
  const Forest<Number>& forest = *forest_;
  const auto* first_votes = forest.first_votes.data();
  const auto* votes = forest.votes.data();

  work_.run([&](Range rows, int slot) {
    Key* keys = reinterpret_cast<Key*>(launch.workspace) + slot * keys_per_thread_;

    if (forest.has_one_target_per_tree) {
      predict(rows, launch, keys, SingleVotes<Number>());
    } else if (forest.aggregate == Aggregate::sum) {
      predict(rows, launch, keys, ListedVotes<Number, Aggregate::sum>{first_votes, votes});
    } else if (forest.aggregate == Aggregate::minimum) {
      predict(rows, launch, keys, ListedVotes<Number, Aggregate::minimum>{first_votes, votes});
    } else {
      predict(rows, launch, keys, ListedVotes<Number, Aggregate::maximum>{first_votes, votes});
    }
  });
}

template class ForestKernel<float>;
template class ForestKernel<double>;

}  // namespace headrace::cpu
