#include "ops/ml/trees.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/memory_budget.h"
#include "ops/ml/predictions.h"

namespace headrace {
namespace {

/// Attributes that are the columns of one table.
class Columns {
 public:
  Columns(const Definition& definition, std::size_t length)
      : definition_(definition), length_(length) {}

  template <class T>
  std::vector<T> checked(std::string_view name, std::vector<T> column) const {
    if (column.size() != length_) {
      fail<ModelError>("{} must hold {} items, but holds {}", name, length_, column.size());
    }
    return column;
  }

  std::vector<std::int64_t> integers(const std::string& name) const {
    return checked(name, read_list<std::int64_t>(definition_, name));
  }

  /// Zeros if it is absent.
  std::vector<std::int64_t> flags(const std::string& name) const {
    return read_list<std::int64_t>(definition_, name).empty() ? std::vector<std::int64_t>(length_)
                                                              : integers(name);
  }

  std::vector<double> floats(const std::string& name) const {
    return checked(name, read_floats_or_tensor(definition_, name));
  }

  std::vector<double> tensor(const std::string& name) const {
    return checked(name, read_wide_numbers(definition_.required<Tensor>(name)));
  }

 private:
  const Definition& definition_;
  std::size_t length_;
};

std::size_t checked_index(std::int64_t index, std::size_t count, std::string_view what) {
  if (index < 0 || static_cast<std::size_t>(index) >= count) {
    fail<ModelError>("there is no {} {}, of {}", what, index, count);
  }
  return index;
}

Trees start_trees(std::int64_t target_count, std::size_t node_count) {
  if (target_count < 1 || target_count > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("it cannot have {} targets", target_count);
  }
  MemoryBudget::require_room(static_cast<std::int64_t>(node_count), sizeof(Trees::Node));
  return {.nodes = std::vector<Trees::Node>(node_count), .target_count = target_count};
}

Trees::Test parse_test(std::string_view mode) {
  constexpr std::array<std::string_view, 8> modes = {
      "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "", "LEAF"};
  const auto* found = std::ranges::find(modes, mode);
  if (found == modes.end() || mode.empty()) {
    fail<ModelError>("'{}' is not the mode of a node", mode);
  }
  return static_cast<Trees::Test>(found - modes.begin());
}

/// Finds a node by its tree's id and its own.
class NodeIndex {
 public:
  NodeIndex(std::span<const std::int64_t> trees, std::span<const std::int64_t> nodes) {
    entries_.reserve(nodes.size());
    for (std::size_t position = 0; position < nodes.size(); ++position) {
      entries_.emplace_back(Id(trees[position], nodes[position]), position);
    }

    std::ranges::sort(entries_);
    if (const auto twin = std::ranges::adjacent_find(entries_, {}, &Entry::first);
        twin != entries_.end()) {
      fail<ModelError>("tree {} has two nodes {}", twin->first.first, twin->first.second);
    }
  }

  std::size_t at(std::int64_t tree, std::int64_t node) const {
    const auto found = std::ranges::lower_bound(entries_, Id(tree, node), {}, &Entry::first);
    if (found == entries_.end() || found->first != Id(tree, node)) {
      fail<ModelError>("tree {} has no node {}", tree, node);
    }
    return found->second;
  }

  /// Of each tree, the node that the file has first. They are in the file's order.
  std::vector<std::size_t> roots() const {
    std::vector<std::size_t> roots;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (index == 0 || entries_[index].first.first != entries_[index - 1].first.first) {
        roots.push_back(entries_[index].second);
      }
      roots.back() = std::min(roots.back(), entries_[index].second);
    }
    std::ranges::sort(roots);
    return roots;
  }

 private:
  using Id = std::pair<std::int64_t, std::int64_t>;
  using Entry = std::pair<Id, std::size_t>;

  std::vector<Entry> entries_;
};

void add_votes(const Definition& definition, const std::string& role, const NodeIndex& index,
               Trees& trees) {
  const auto targets = read_list<std::int64_t>(definition, role + "_ids");
  const Columns columns(definition, targets.size());
  const auto tree_ids = columns.integers(role + "_treeids");
  const auto node_ids = columns.integers(role + "_nodeids");
  const auto weights = columns.floats(role + "_weights");

  for (std::size_t vote = 0; vote < targets.size(); ++vote) {
    checked_index(targets[vote], trees.target_count, role);

    // Old converters gave weights to branches too. And skl2onnx repeats the vote of a leaf that has
    // one target, for ONNX Runtime to read only the first.
    Trees::Node& node = trees.nodes[index.at(tree_ids[vote], node_ids[vote])];
    if (node.test == Trees::Test::leaf && (trees.target_count > 1 || node.votes.empty())) {
      node.votes.push_back({targets[vote], weights[vote]});
    }
  }
}

/// The sets follow each other in the order of their nodes, each with a NaN after it.
void add_members(const Definition& definition, Trees& trees) {
  const auto tensor = definition.find<Tensor>("membership_values");
  const std::vector<double> values = tensor ? read_wide_numbers(*tensor) : std::vector<double>();
  auto next = values.begin();

  for (Trees::Node& node : trees.nodes) {
    if (node.test != Trees::Test::member) {
      continue;
    }
    if (next == values.end()) {
      fail<ModelError>("membership_values has fewer sets than there are nodes that test for one");
    }

    const auto end =
        std::find_if(next, values.end(), [](double value) { return std::isnan(value); });
    node.members.assign(next, end);
    next = end == values.end() ? end : end + 1;
  }
}

}  // namespace

std::vector<double> read_floats_or_tensor(const Definition& definition, const std::string& name) {
  const auto floats = read_list<float>(definition, name);
  const auto tensor = definition.find<Tensor>(name + "_as_tensor");
  if (!tensor || tensor->element_count() == 0) {
    return {floats.begin(), floats.end()};
  }

  if (!floats.empty()) {
    fail<ModelError>("it has both {0} and {0}_as_tensor", name);
  }
  return read_wide_numbers(*tensor);
}

Trees read_trees_by_ids(const Definition& definition, const std::string& role,
                        std::int64_t target_count) {
  const auto modes = read_list<std::string>(definition, "nodes_modes");
  const Columns columns(definition, modes.size());
  const auto tree_ids = columns.integers("nodes_treeids");
  const auto features = columns.integers("nodes_featureids");
  const auto thresholds = columns.floats("nodes_values");
  const auto if_true = columns.integers("nodes_truenodeids");
  const auto if_false = columns.integers("nodes_falsenodeids");
  const auto true_if_missing = columns.flags("nodes_missing_value_tracks_true");
  const NodeIndex index(tree_ids, columns.integers("nodes_nodeids"));

  // They tell how often training came by.
  definition.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});

  Trees trees = start_trees(target_count, modes.size());
  for (std::size_t node = 0; node < modes.size(); ++node) {
    if (const Trees::Test test = parse_test(modes[node]); test != Trees::Test::leaf) {
      trees.nodes[node] = {test,
                           true_if_missing[node] != 0,
                           features[node],
                           thresholds[node],
                           index.at(tree_ids[node], if_true[node]),
                           index.at(tree_ids[node], if_false[node])};
    }
  }

  add_votes(definition, role, index, trees);
  trees.roots = index.roots();
  return trees;
}

Trees read_trees_by_positions(const Definition& definition) {
  const auto features = read_list<std::int64_t>(definition, "nodes_featureids");
  const Columns columns(definition, features.size());
  const auto modes = columns.tensor("nodes_modes");
  const auto thresholds = columns.tensor("nodes_splits");
  const auto if_true = columns.integers("nodes_truenodeids");
  const auto is_leaf_if_true = columns.integers("nodes_trueleafs");
  const auto if_false = columns.integers("nodes_falsenodeids");
  const auto is_leaf_if_false = columns.integers("nodes_falseleafs");
  const auto true_if_missing = columns.flags("nodes_missing_value_tracks_true");
  definition.ignore({"nodes_hitrates"});

  const auto targets = read_list<std::int64_t>(definition, "leaf_targetids");
  const auto weights = Columns(definition, targets.size()).tensor("leaf_weights");

  // The leaves follow the branches.
  const std::size_t branches = features.size();
  const auto child = [&](std::int64_t position, std::int64_t is_leaf) {
    return is_leaf != 0 ? branches + checked_index(position, targets.size(), "leaf")
                        : checked_index(position, branches, "node");
  };

  Trees trees =
      start_trees(definition.required<std::int64_t>("n_targets"), branches + targets.size());
  for (std::size_t node = 0; node < branches; ++node) {
    if (!(modes[node] >= 0 && modes[node] < static_cast<double>(Trees::Test::leaf))) {
      fail<ModelError>("{} is not the mode of a node", modes[node]);
    }
    trees.nodes[node] = {static_cast<Trees::Test>(modes[node]),
                         true_if_missing[node] != 0,
                         features[node],
                         thresholds[node],
                         child(if_true[node], is_leaf_if_true[node]),
                         child(if_false[node], is_leaf_if_false[node])};
  }
  for (std::size_t leaf = 0; leaf < targets.size(); ++leaf) {
    checked_index(targets[leaf], trees.target_count, "target");
    trees.nodes[branches + leaf].votes = {{targets[leaf], weights[leaf]}};
  }

  add_members(definition, trees);
  for (const std::int64_t root : read_list<std::int64_t>(definition, "tree_roots")) {
    trees.roots.push_back(checked_index(root, branches, "node"));
  }
  return trees;
}

}  // namespace headrace
