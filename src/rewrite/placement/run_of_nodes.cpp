#include "rewrite/placement/run_of_nodes.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace headrace {
namespace {

/// For a size that is not known at load. Only ratios matter.
constexpr double typical_size = 1024;

/// Of the region's tallest tensor. A slice is many times as tall as its halo, so a longer region
/// would have slices that outgrow the last-level cache on images of a megapixel or two.
constexpr double most_halo_rows = 12;

// A member is lowered up to four times, and a region's tensors are compared in pairs. After the
// rewrites, a decoder of 80 layers has about 2,000 nodes, which join twice each.
constexpr std::size_t most_joins = 10'000;
constexpr std::size_t most_members = 2'500;
constexpr std::size_t most_edges = 256;

double estimate(const Dim& size) {
  if (size.is_number()) {
    return static_cast<double>(size.value());
  }

  const Expression& expression = size.expression();
  if (expression.kind == Expression::Kind::quotient) {
    return estimate(expression.operands[0]) / std::max(estimate(expression.operands[1]), 1.0);
  }
  if (expression.kind == Expression::Kind::broadcast) {
    return estimate(std::ranges::max(expression.operands, {}, &estimate));
  }
  if (expression.kind != Expression::Kind::polynomial) {
    return typical_size;
  }

  double sum = 0;
  for (const auto& [factors, coefficient] : expression.terms) {
    sum += std::transform_reduce(factors.begin(), factors.end(), static_cast<double>(coefficient),
                                 std::multiplies(), &estimate);
  }
  return std::max(sum, 1.0);
}

double estimate_elements(const Value* value) {
  const Dims& shape = *value->facts.shape;
  return std::transform_reduce(shape.begin(), shape.end(), 1.0, std::multiplies(), &estimate);
}

bool reads_data(const Node* node) {
  return !node->op->operation->reads_only_shapes();
}

}  // namespace

NodeOrder::NodeOrder(const Graph& graph) {
  for (const NamedValue& input : graph.inputs()) {
    varying_.insert(input.value);
  }

  for (const Node& node : graph.nodes()) {
    positions_.try_emplace(&node, nodes_.size());
    nodes_.push_back(&node);

    if (std::ranges::any_of(node.inputs, [&](Value* input) { return varying_.contains(input); })) {
      varying_.insert(node.outputs.begin(), node.outputs.end());
    }
  }
}

bool NodeOrder::is_narrow(const Node& node) {
  std::size_t edges = node.inputs.size();
  for (const Value* output : node.outputs) {
    edges += std::max<std::size_t>(output->users.size(), 1);
    if (edges > most_edges) {
      break;
    }
  }
  return edges <= most_edges;
}

bool NodeOrder::has_room() const {
  return join_count_ < most_joins;
}

bool NodeOrder::can_cut(const CutNode& cut) const {
  const Node& node = *cut.node;
  const Operation& operation = *node.op->operation;
  if (operation.has_effect() || operation.is_dynamic() || !is_narrow(node) || node.is_shadow() ||
      !varying_.contains(node.output()) || (*node.output()->facts.shape)[cut.axis] == 1) {
    return false;
  }

  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    if (!cut.axis_of(output)) {
      return false;
    }
  }

  bool has_cut_input = false;
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (cut.link_from(input) == nullptr) {
      continue;
    }

    // Weights are packed once, and a part of them would be packed at every call.
    const bool are_weights =
        input == 1 && !node.findings.depth.empty() && !varying_.contains(node.inputs[input]);
    if (are_weights || operation.reads_elements(input)) {
      return false;
    }
    has_cut_input = true;
  }
  return has_cut_input;
}

RunOfNodes::RunOfNodes(NodeOrder& order, const CutNode& seed, Filter filter)
    : order_(order),
      filter_(std::move(filter)),
      members_{{order.position_of(seed.node), {seed}}},
      has_halos_(seed.has_link(AxisLink::Kind::halo)),
      has_regrouping_(seed.has_link(AxisLink::Kind::regrouped)) {}

const RunOfNodes::Member* RunOfNodes::producer_of(const Value* value) const {
  if (value == nullptr || value->producer == nullptr) {
    return nullptr;
  }
  const auto found = members_.find(order_.position_of(value->producer));
  return found == members_.end() ? nullptr : &found->second;
}

/// Nothing for a value from outside.
std::optional<std::size_t> RunOfNodes::axis_of(const Value* value) const {
  const Member* producer = producer_of(value);
  if (producer == nullptr) {
    return std::nullopt;
  }

  const std::vector<Value*>& outputs = producer->cut.node->outputs;
  return producer->cut.axis_of(std::ranges::find(outputs, value) - outputs.begin());
}

/// The cut under which a node reads each of the run's values along that value's own cut.
std::optional<CutNode> RunOfNodes::follow(const Node& reader) const {
  std::array<bool, max_rank> is_tried{};

  for (const AxisLink& candidate : reader.findings.axis_links) {
    const CutNode cut{&reader, candidate.output_axis};
    if (std::exchange(is_tried[cut.axis], true)) {
      continue;
    }

    bool agrees = true;
    for (std::size_t input = 0; input < reader.inputs.size() && agrees; ++input) {
      const AxisLink* link = cut.link_from(input);
      const std::optional<std::size_t> axis = axis_of(reader.inputs[input]);
      agrees = !axis || (link != nullptr && link->input_axis == *axis);
    }
    if (agrees) {
      return cut;
    }
  }
  return std::nullopt;
}

bool RunOfNodes::try_add(const CutNode& cut) {
  const Node& node = *cut.node;
  if (members_.size() == most_members || !order_.has_room() || !order_.can_cut(cut) ||
      !filter_(cut)) {
    return false;
  }

  Member member{cut};
  double most_rows = most_rows_;

  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    const AxisLink* link = cut.link_from(input);
    if (link == nullptr) {
      continue;
    }

    // An open size that is regrouped to a fixed one would leave few ways to cut both.
    const Dim& size = (*node.inputs[input]->facts.shape)[link->input_axis];
    if (link->kind == AxisLink::Kind::regrouped && !size.is_number() &&
        (*node.output()->facts.shape)[cut.axis].is_number()) {
      return false;
    }

    const Member* producer = producer_of(node.inputs[input]);
    const double rows = std::max(estimate(size), 1.0);
    most_rows = std::max(most_rows, rows);
    member.spread = std::max(member.spread, (producer == nullptr ? 0 : producer->spread) +
                                                static_cast<double>(link->halo_rows) / rows);
  }

  // A regrouped axis is only cut at whole shares, which a halo would not keep to.
  const bool has_halos = has_halos_ || cut.has_link(AxisLink::Kind::halo);
  const bool has_regrouping = has_regrouping_ || cut.has_link(AxisLink::Kind::regrouped);
  if ((has_halos && has_regrouping) || member.spread * most_rows > most_halo_rows) {
    return false;
  }

  has_halos_ = has_halos;
  has_regrouping_ = has_regrouping;
  most_rows_ = most_rows;
  members_.emplace(order_.position_of(&node), member);
  order_.count_join();
  return true;
}

void RunOfNodes::grow_forward() {
  std::set<std::size_t> readers;

  const auto add_readers = [&](const Node& node) {
    for (const Value* output : node.outputs) {
      for (const Node* user : output->users) {
        if (reads_data(user)) {
          readers.insert(order_.position_of(user));
        }
      }
    }
  };

  add_readers(*members_.begin()->second.cut.node);
  while (!readers.empty()) {
    const Node& reader = *order_.nodes()[readers.extract(readers.begin()).value()];
    const std::optional<CutNode> cut = NodeOrder::is_narrow(reader) ? follow(reader) : std::nullopt;
    if (!cut || !try_add(*cut)) {
      return;
    }
    add_readers(reader);
  }
}

bool RunOfNodes::feeds_only_members(const CutNode& cut) const {
  for (std::size_t output = 0; output < cut.node->outputs.size(); ++output) {
    const Value* value = cut.node->outputs[output];

    for (const Node* user : value->users) {
      const auto member = members_.find(order_.position_of(user));
      if (member == members_.end()) {
        if (reads_data(user)) {
          return false;
        }
        continue;
      }

      for (std::size_t input = 0; input < user->inputs.size(); ++input) {
        const AxisLink* link = member->second.cut.link_from(input);
        if (user->inputs[input] == value &&
            (link == nullptr || link->input_axis != cut.axis_of(output))) {
          return false;
        }
      }
    }
  }
  return true;
}

void RunOfNodes::grow_backward() {
  std::set<std::size_t, std::greater<>> sources;

  const auto add_sources = [&](const Node& node) {
    for (const Value* input : node.inputs) {
      if (input != nullptr && input->producer != nullptr && producer_of(input) == nullptr &&
          reads_data(input->producer) && NodeOrder::is_narrow(*input->producer)) {
        sources.insert(order_.position_of(input->producer));
      }
    }
  };

  for (const auto& [position, member] : members_) {
    add_sources(*member.cut.node);
  }

  while (!sources.empty()) {
    const Node& source = *order_.nodes()[sources.extract(sources.begin()).value()];

    for (const AxisLink& link : source.findings.axis_links) {
      const CutNode cut{&source, link.output_axis};
      if (feeds_only_members(cut) && try_add(cut)) {
        add_sources(source);
        break;
      }
    }
  }
}

void RunOfNodes::end_where_narrow() {
  if (!has_halos_) {
    return;
  }

  // Per value that is still needed, the position of its last reader.
  std::multimap<std::size_t, double> open;
  double leaving = 0;
  double written = 0;
  double least_share = std::numeric_limits<double>::infinity();
  std::size_t best = 0;

  for (const auto& [position, member] : members_) {
    for (const Value* output : member.cut.node->outputs) {
      std::size_t last = output->is_output ? order_.nodes().size() : position;
      for (const Node* user : output->users) {
        last = reads_data(user) ? std::max(last, order_.position_of(user)) : last;
      }

      const double elements = estimate_elements(output);
      open.emplace(last, elements);
      leaving += elements;
      written += member.cut.node->findings.is_view ? 0 : elements;
    }

    while (!open.empty() && open.begin()->first <= position) {
      leaving -= open.extract(open.begin()).mapped();
    }
    if (const double share = leaving / std::max(written, 1.0); share <= least_share) {
      least_share = share;
      best = position;
    }
  }
  members_.erase(members_.upper_bound(best), members_.end());
}

std::vector<CutNode> RunOfNodes::members() const {
  std::vector<CutNode> cuts;
  cuts.reserve(members_.size());
  for (const auto& [position, member] : members_) {
    cuts.push_back(member.cut);
  }
  return cuts;
}

}  // namespace headrace
