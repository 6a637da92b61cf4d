#include "headrace/text.h"
#include "ops/shape/axes.h"
#include "rewrite/liveness/demands.h"
#include "rewrite/liveness/liveness.h"
#include "rewrite/liveness/narrowing.h"
#include "rewrite/liveness/picks.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/rewrites.h"

// Demands for a range: a Slice, or a Gather of one index, moves towards the inputs for as long as
// it is all that reads a value.

namespace headrace {
namespace {

/// Nodes that take the same positions of axes of one length.
struct Pick {
  Dim length;
  std::vector<Node*> readers;

  /// Whether a product would be narrow. Anything else saves little more than the copies cost.
  bool pays = false;
};

class RangeRules final : public DemandRules {
 public:
  RangeRules(Graph& graph, const FlatSet<const Origin*>& selections) {
    std::map<std::pair<Dim, std::vector<Value*>>, std::size_t> sets;

    for (Node& node : graph.nodes()) {
      const std::optional<std::size_t> axis = picked_axis(node);
      if (!axis || !is_worth_moving(node, *axis, selections)) {
        continue;
      }

      const AxisPart part = AxisPart::whole(node.inputs[0], *axis);
      const std::size_t set =
          sets.try_emplace({part.size, bounds_of(node)}, picks_.size()).first->second;
      if (set == picks_.size()) {
        picks_.push_back({part.size, {}});
      }
      picks_[set].readers.push_back(&node);
      sources_.try_emplace(&node, Demand{set, part});
    }
  }

  std::vector<Pick>& picks() { return picks_; }

  std::optional<Demand> source(const Node& node, std::size_t input) override {
    const auto found = sources_.find(&node);
    return input == 0 && found != sources_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::optional<Reads> pass(const Node& node, const Demand& demand) override {
    const std::optional<InputParts> parts = trace_back(node, demand.part);
    if (!parts) {
      return std::nullopt;
    }

    Reads reads(parts->size());
    for (std::size_t input = 0; input < reads.size(); ++input) {
      const std::optional<AxisPart>& part = (*parts)[input];
      if (!part || part->size == 1) {
        continue;
      }

      // Fewer columns of weights may be packed or rounded in another way, and change the bits.
      const Dims& shape = *node.inputs[input]->facts.shape;
      const bool are_weights = input == 1 && !node.findings.depth.empty() && are_numbers(shape);
      if (are_weights || !(part->is_whole(node.inputs[input]) || can_be_computed(shape))) {
        return std::nullopt;
      }
      reads[input] = {part->size == demand.part.size ? Read::Kind::aligned : Read::Kind::broadcast,
                      *part};
    }

    picks_[demand.set].pays = picks_[demand.set].pays || !node.findings.depth.empty();
    return reads;
  }

 private:
  static bool is_worth_moving(const Node& node, std::size_t axis,
                              const FlatSet<const Origin*>& selections) {
    const Dims& shape = *node.inputs[0]->facts.shape;
    const bool is_selection = !node.origins.empty() && selections.contains(node.origins.front());
    const bool is_range = is_standard(node, "Slice") || product(*node.inputs[1]->facts.shape) == 1;

    return node.inputs[0]->producer != nullptr && has_several(shape[axis]) &&
           can_be_computed(shape) && !node.is_shadow() && is_range &&
           (is_selection || picks_few(node, axis));
  }

  /// A Gather's index; a Slice's start, end and step.
  static std::vector<Value*> bounds_of(const Node& node) {
    const std::vector<Value*>& inputs = node.inputs;
    return inputs.size() == 2 ? std::vector{inputs[1]}
                              : std::vector{inputs[1], inputs[2], inputs[4]};
  }

  std::vector<Pick> picks_;
  FlatMap<const Node*, Demand> sources_;
};

/// Writes the narrow nodes of one pick again.
class RangeNarrower {
 public:
  RangeNarrower(Graph& graph, const Target& target, const Pick& pick)
      : graph_(graph), target_(target), pick_(pick), positions_(find_positions()) {}

  void narrow(const Liveness::NarrowNode& narrow) {
    const Node& node = *narrow.node;
    Insertion added(graph_, *narrow.node, target_);

    std::vector<Value*> inputs = node.inputs;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (narrow.reads[input].kind != Read::Kind::shared) {
        inputs[input] = rows_of(added, inputs[input], narrow.reads[input].part);
      }
    }

    const AxisPart& part = narrow.demand.part;
    product_count_ += node.findings.depth.empty() ? 0 : 1;
    const std::vector<Value*> outputs =
        narrowed(added, node, std::move(inputs), narrow_shape(node.output(), part));
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      rows_.try_emplace({node.outputs[output], part.axis, part.inner}, outputs[output]);
    }
  }

  /// The readers keep their outputs, whose symbols others may use.
  void finish() {
    for (Node* reader : pick_.readers) {
      const std::size_t axis = picked_axis(*reader).value();
      const auto rows = rows_.find({reader->inputs[0], axis, 1});
      if (rows == rows_.end()) {
        continue;
      }

      const bool is_slice = is_standard(*reader, "Slice");
      const Dims shape = is_slice ? narrow_shape(reader->inputs[0], {axis, pick_.length})
                                  : *reader->output()->facts.shape;

      Insertion added(graph_, *reader, target_);
      graph_.set_operator(*reader, with_shape_operator(graph_), {rows->second, added.sizes(shape)});
    }
  }

  std::string describe() const {
    return fmt::format("unread rows: {} {} only what {} takes", count_of(product_count_, "product"),
                       product_count_ == 1 ? "computes" : "compute",
                       pick_.readers.front()->describe());
  }

 private:
  /// What the readers would take of 0, 1, 2 and so on.
  Value* find_positions() {
    Node& reader = *pick_.readers.front();
    Insertion added(graph_, reader, target_);
    if (!is_standard(reader, "Slice")) {
      return reshaped(added.term(reader.inputs[1]), {1});
    }

    std::vector<Value*> inputs = reader.inputs;
    inputs[0] = count_to(added.sizes(Dims{pick_.length}));
    inputs[3] = nullptr;
    return added.term(inputs[0]).apply("Slice", {inputs.begin() + 1, inputs.end()});
  }

  Dims narrow_shape(const Value* value, const AxisPart& part) const {
    Dims shape = *value->facts.shape;
    shape[part.axis] =
        divide_exactly(shape[part.axis], part.size).value() * positions_->facts.shape->back();
    return shape;
  }

  Value* rows_of(Insertion& added, Value* value, const AxisPart& part) {
    Value*& rows = rows_[{value, part.axis, part.inner}];
    if (rows != nullptr) {
      return rows;
    }

    const auto axis = static_cast<std::int64_t>(part.axis);
    const Term whole = added.term(value);
    if (part.is_whole(value)) {
      return rows = take_along(repeated_along(added, whole, part.axis, pick_.length), axis,
                               positions_);
    }

    const Dims& shape = *value->facts.shape;
    const Dim outer = divide_exactly(shape[part.axis], part.size * part.inner).value();
    const Dims split = {product(axes_of(shape, 0, part.axis)) * outer, part.size,
                        part.inner * product(axes_of(shape, part.axis + 1, shape.size()))};

    return rows = with_shape(take_along(with_shape(whole, added.sizes(split)), 1, positions_),
                             added.sizes(narrow_shape(value, part)));
  }

  Graph& graph_;
  const Target& target_;
  const Pick& pick_;
  Value* positions_;
  std::size_t product_count_ = 0;

  /// By a value, and the axis and the inner size of its part.
  std::map<std::tuple<const Value*, std::size_t, Dim>, Value*> rows_;
};

bool narrow_once(Graph& graph, const Target& target, const FlatSet<const Origin*>& selections,
                 Summary& summary) {
  RangeRules rules(graph, selections);
  if (rules.picks().empty()) {
    return false;
  }

  const Liveness liveness(graph, rules);
  std::map<std::size_t, RangeNarrower> narrowers;
  for (const Liveness::NarrowNode& narrow : liveness.narrow_nodes()) {
    if (const Pick& pick = rules.picks()[narrow.demand.set]; pick.pays) {
      narrowers.try_emplace(narrow.demand.set, graph, target, pick).first->second.narrow(narrow);
    }
  }

  for (auto& [set, narrower] : narrowers) {
    mention(summary.skipped, narrower.describe());
    narrower.finish();
  }
  return !narrowers.empty();
}

}  // namespace

void skip_unread_rows(Graph& graph, const Target& target, const FlatSet<const Origin*>& selections,
                      Summary& summary) {
  // A pick along one axis may pass another's, which then has its turn.
  for (std::size_t round = 0; round < max_rank && narrow_once(graph, target, selections, summary);
       ++round) {
    graph.sort();
    remove_dead_nodes(graph);
  }
}

}  // namespace headrace
