#include <algorithm>
#include <unordered_set>

#include "base/errors.h"
#include "lowering/emit/channels_last.h"
#include "primitives/rows.h"
#include "rewrite/matching/rewrites.h"
#include "rewrite/placement/run_of_nodes.h"

// Regions are found in two rounds. The first cuts batches. The second cuts any other axis, each
// region lying either within one of the first round or outside them all.

namespace headrace {
namespace {

/// The first sizes of a graph's inputs.
class BatchSizes {
 public:
  explicit BatchSizes(const Graph& graph) {
    for (const NamedValue& input : graph.inputs()) {
      if (const std::optional<Dims>& shape = input.value->facts.shape; shape && !shape->empty()) {
        sizes_.insert((*shape)[0]);
      }
    }
  }

  bool contains(const Dim& size) const { return sizes_.contains(size); }

  /// Whether it is one of those that are open, or follows from one.
  bool decide(const Dim& size) const {
    if (size.is_number()) {
      return false;
    }

    const Expression& expression = size.expression();
    const auto within = [&](const Dim& part) { return decide(part); };

    return contains(size) || std::ranges::any_of(expression.operands, within) ||
           std::ranges::any_of(expression.terms, [&](const auto& term) {
             return std::ranges::any_of(term.first, within);
           });
  }

 private:
  std::set<Dim> sizes_;
};

std::size_t rank_of(const Node& node) {
  return node.outputs.empty() ? 0 : node.output()->facts.shape.value_or(Dims()).size();
}

/// The axis that one of the node's origins states, if its output has such an axis.
std::optional<std::size_t> stated_axis(const Node& node, const Origin& origin) {
  const auto rank = static_cast<std::int64_t>(rank_of(node));
  const std::optional<std::int64_t> axis = origin.slice_hints.axis;
  if (!axis || *axis < -rank || *axis >= rank) {
    return std::nullopt;
  }
  return *axis < 0 ? *axis + rank : *axis;
}

class RegionFinder {
 public:
  explicit RegionFinder(const Graph& graph) : batch_sizes_(graph), order_(graph) {}

  std::vector<SliceRegion> find() {
    for (const Node* node : order_.nodes()) {
      if (order_.has_room()) {
        seed_batch(*node);
      }
    }
    for (const Node* node : order_.nodes()) {
      seed_stated_axis(*node);
    }
    for (const Node* node : order_.nodes()) {
      if (order_.has_room() && NodeOrder::is_narrow(*node)) {
        note_image(*node);
        seed_other_axis(*node);
      }
    }

    apply_hints();
    return std::move(regions_);
  }

 private:
  /// A node's place in a region.
  struct Membership {
    std::size_t region = 0;
    std::size_t axis = 0;
  };

  /// Slicing one kernel keeps nothing in the cache.
  static bool has_intermediates(const std::vector<CutNode>& members) {
    return std::ranges::count_if(
               members, [](const CutNode& member) { return !member.node->findings.is_view; }) >= 2;
  }

  static bool states(const Node& node, std::size_t axis) {
    return std::ranges::any_of(
        node.origins, [&](const Origin* origin) { return stated_axis(node, *origin) == axis; });
  }

  std::optional<std::size_t> batch_region_of(const Node* node) const {
    const auto found = batches_.find(node);
    return found == batches_.end() ? std::nullopt : std::optional(found->second.region);
  }

  bool is_batch_cut(const CutNode& cut) const {
    return batches_.contains(cut.node) && batches_.at(cut.node).axis == cut.axis;
  }

  void seed_batch(const Node& node) {
    for (std::size_t axis = 0; axis < rank_of(node) && !batches_.contains(&node); ++axis) {
      const CutNode seed{&node, axis};
      const Dim& size = (*node.output()->facts.shape)[axis];
      const bool is_wanted =
          batch_sizes_.decide(size) || (axis == 0 && batch_sizes_.contains(size));
      if (!is_wanted || !order_.can_cut(seed) || seed.has_link(AxisLink::Kind::halo) ||
          (!slices_ragged_rows_ && touches_row_table(node))) {
        continue;
      }

      RunOfNodes run(order_, seed, [&](const CutNode& cut) {
        return !batches_.contains(cut.node) && !cut.has_link(AxisLink::Kind::halo) &&
               (slices_ragged_rows_ || !touches_row_table(*cut.node));
      });
      run.grow_forward();
      run.grow_backward();

      if (const std::vector<CutNode> members = run.members(); !keep_ragged_rows_whole(members)) {
        slices_ragged_rows_ = false;
      } else if (has_intermediates(members)) {
        for (const CutNode& member : members) {
          batches_.emplace(member.node, Membership{regions_.size(), member.axis});
        }
        regions_.push_back({"batch", members, regions_.size()});
      }
    }
  }

  void seed_stated_axis(const Node& node) {
    for (std::size_t axis = 0; axis < rank_of(node) && !others_.contains(&node); ++axis) {
      const CutNode seed{&node, axis};
      if (states(node, axis) && order_.can_cut(seed) && !is_batch_cut(seed) &&
          !touches_row_table(node)) {
        RunOfNodes run = grow_other(seed);
        run.grow_backward();
        add_other(run.members());
      }
    }
  }

  /// The result of a window is an image, and so is whatever keeps an image's channels or rows where
  /// they are.
  void note_image(const Node& node) {
    for (const std::size_t axis : {channel_axis, row_axis}) {
      const CutNode cut{&node, axis};

      for (std::size_t input = 0; input < node.inputs.size() && axis < rank_of(node); ++input) {
        const AxisLink* link = cut.link_from(input);
        if (link != nullptr && link->input_axis == axis &&
            (link->kind == AxisLink::Kind::halo ||
             images_.contains(node.inputs[input]->producer))) {
          images_.insert(&node);
        }
      }
    }
  }

  /// A window's rows, or else the outermost axis that is left. An image's channels are stored
  /// innermost, and are never cut.
  void seed_other_axis(const Node& node) {
    if (others_.contains(&node) || node.findings.is_view || touches_row_table(node)) {
      return;
    }

    std::optional<CutNode> seed;
    for (std::size_t axis = 0; axis < rank_of(node); ++axis) {
      const CutNode cut{&node, axis};
      const bool is_channels = axis == channel_axis && images_.contains(&node);
      if (order_.can_cut(cut) && !is_batch_cut(cut) && !is_channels &&
          (!seed || cut.has_link(AxisLink::Kind::halo))) {
        seed = cut;
      }
    }

    if (seed) {
      RunOfNodes run = grow_other(*seed);
      run.end_where_narrow();
      if (const std::vector<CutNode> members = run.members(); has_intermediates(members)) {
        add_other(members);
      }
    }
  }

  /// It stays on one stream, so that branches still run side by side.
  RunOfNodes grow_other(const CutNode& seed) {
    RunOfNodes run(order_, seed, [this, first = seed.node](const CutNode& cut) {
      return !others_.contains(cut.node) && !is_batch_cut(cut) && !touches_row_table(*cut.node) &&
             cut.node->stream == first->stream &&
             batch_region_of(cut.node) == batch_region_of(first);
    });
    run.grow_forward();
    return run;
  }

  void add_other(const std::vector<CutNode>& members) {
    bool has_halos = false;
    for (const CutNode& member : members) {
      others_.insert(member.node);
      has_halos = has_halos || member.has_link(AxisLink::Kind::halo);
    }

    const std::optional<std::size_t> batch = batch_region_of(members.front().node);
    SliceRegion region{has_halos ? "rows" : "tokens", members, batch.value_or(regions_.size()),
                       batch.has_value()};
    (batch ? regions_[*batch].inner : regions_).push_back(std::move(region));
  }

  /// A node's k and b go to the region that has the axis it states, or else to its innermost.
  void apply_hints() {
    std::unordered_set<const Origin*> heard;

    const auto listen = [&](SliceRegion& region) {
      for (const CutNode& member : region.members) {
        for (const Origin* origin : member.node->origins) {
          const SliceHints& hints = origin->slice_hints;
          const bool is_meant = !hints.axis || stated_axis(*member.node, *origin) == member.axis;
          const bool has_hints = hints.axis || hints.bytes_per_index || hints.shared_bytes;

          if (has_hints && is_meant && heard.insert(origin).second) {
            region.hints.bytes_per_index =
                std::max(region.hints.bytes_per_index, hints.bytes_per_index);
            region.hints.shared_bytes = std::max(region.hints.shared_bytes, hints.shared_bytes);
          }
        }
      }
    };

    for (SliceRegion& region : regions_) {
      std::ranges::for_each(region.inner, listen);
      listen(region);
    }

    for (const Node* node : order_.nodes()) {
      for (const Origin* origin : node->origins) {
        if (origin->slice_hints.axis && !heard.contains(origin)) {
          fail<ModelError>("{}: it cannot be sliced along axis {} of its output",
                           origin->describe(), *origin->slice_hints.axis);
        }
      }
    }
  }

  BatchSizes batch_sizes_;
  NodeOrder order_;
  std::vector<SliceRegion> regions_;

  /// The members of the two rounds.
  std::unordered_map<const Node*, Membership> batches_;
  std::unordered_set<const Node*> others_;

  std::unordered_set<const Node*> images_;

  /// False once a run has failed to hold all the nodes that share some ragged rows.
  bool slices_ragged_rows_ = true;
};

}  // namespace

void find_slice_regions(Graph& graph) {
  graph.set_slice_regions(RegionFinder(graph).find());
}

}  // namespace headrace
