#include "ops/neural/attention.h"
#include "ops/shape/axes.h"
#include "ops/shape/dimensions.h"
#include "rewrite/matching/match.h"
#include "rewrite/matching/replacement.h"
#include "rewrite/matching/rewrites.h"

// The ids, the mask and the token types each have a batch size of their own, and a hidden state has
// the size that some of these broadcast to. When its heads are split or joined, exporters reshape
// it with whichever they have at hand. So no axis would be known to pass through, and each layer's
// sizes would be longer formulas than the last's.

namespace headrace {
namespace {

using SizePairs = std::set<std::array<Dim, 2>>;

bool is_kind(const Dim& size, Expression::Kind kind) {
  return !size.is_number() && size.expression().kind == kind;
}

/// Those of a size that is a single term.
std::vector<Dim> factors_of(const Dim& size) {
  if (size.is_number() || size.is_unknown()) {
    return {};
  }

  const Expression& expression = size.expression();
  return expression.terms.size() == 1 ? expression.terms.begin()->first : std::vector{size};
}

/// Sorts symbols into families: those that are broadcast together, directly or not.
class SizeFamilies {
 public:
  explicit SizeFamilies(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      for (const Value* output : node.outputs) {
        for (const Dim& size : output->facts.shape.value_or(Dims())) {
          add(size);
        }
      }

      if (const auto* attention = node.as<FusedAttention>()) {
        const Dims& result = *node.output()->facts.shape;
        token_counts_.insert(result[result.size() - 2]);
        join_keys(node, attention->score_operands(node));
      } else if (is_standard(node, "Reshape")) {
        // A size that might be read as "keep the input's" has got a symbol of its own.
        join_each(node.output()->facts.shape, node.inputs[1]->facts.contents);
      } else if (is_expect_shape(node)) {
        join_each(node.output()->facts.shape, node.inputs[0]->facts.shape);
      }
    }
  }

  /// Whether that many elements run over the queries of some attention.
  bool counts_tokens(const Dim& count) {
    SizePairs ignored;
    return std::ranges::any_of(token_counts_, [&](const Dim& tokens) {
      return divide_exactly(count, restate(tokens, factors_of(count), ignored)).has_value();
    });
  }

  /// The formula, with each symbol or broadcast replaced by its relative among `factors`, if it has
  /// one. `pairs` gets what was replaced by what.
  Dim restate(const Dim& size, const std::vector<Dim>& factors, SizePairs& pairs) {
    if (size.is_number() || size.is_unknown() || std::ranges::contains(factors, size)) {
      return size;
    }

    add(size);
    std::ranges::for_each(factors, [&](const Dim& factor) { add(factor); });

    const auto relative = std::ranges::find(factors, family_of(size),
                                            [&](const Dim& factor) { return family_of(factor); });
    if (relative != factors.end()) {
      pairs.insert({size, *relative});
      return *relative;
    }

    const Expression& expression = size.expression();
    if (expression.kind == Expression::Kind::quotient) {
      const Dim divisor = restate(expression.operands[1], factors, pairs);
      return divisor == 0 ? size
                          : floor_divide(restate(expression.operands[0], factors, pairs), divisor);
    }

    Dim sum = expression.terms.empty() ? size : 0;
    for (const auto& [monomial, coefficient] : expression.terms) {
      Dim term = coefficient;
      for (const Dim& factor : monomial) {
        term = term * restate(factor, factors, pairs);
      }
      sum = sum + term;
    }
    return sum;
  }

 private:
  /// Makes a broadcast a relative of its operands.
  void add(const Dim& size) { join(size, size); }

  /// Only symbols and broadcasts have relatives.
  void join(const Dim& left, const Dim& right) {
    for (const Dim& size : {left, right}) {
      const bool is_broadcast = is_kind(size, Expression::Kind::broadcast);
      if (!is_broadcast && !is_kind(size, Expression::Kind::symbol)) {
        return;
      }

      if (is_broadcast && parents_.emplace(size, size).second) {
        for (const Dim& operand : size.expression().operands) {
          join(size, operand);
        }
      }
    }
    parents_.insert_or_assign(family_of(left), family_of(right));
  }

  /// The scores, in which a mask meets the keys, are no value.
  void join_keys(const Node& attention, std::span<Value* const> operands) {
    const Dim& keys = attention.inputs[1]->facts.shape->back();
    const Dims& values = *attention.inputs[2]->facts.shape;
    join(values[values.size() - 2], keys);

    for (const Value* operand : operands) {
      if (const Dims& shape = *operand->facts.shape; !shape.empty()) {
        join(shape.back(), keys);
      }
    }
  }

  void join_each(const auto& left, const auto& right) {
    for (std::size_t axis = 0; left && right && axis < left->size(); ++axis) {
      join((*left)[axis], (*right)[axis]);
    }
  }

  Dim family_of(Dim size) const {
    for (auto found = parents_.find(size); found != parents_.end() && found->second != size;
         found = parents_.find(size)) {
      size = found->second;
    }
    return size;
  }

  std::map<Dim, Dim> parents_;
  std::set<Dim> token_counts_;
};

class SizeMatcher {
 public:
  SizeMatcher(Graph& graph, const Target& target)
      : graph_(graph), target_(target), families_(graph) {}

  void visit(Node& node) {
    const bool is_stale =
        std::ranges::any_of(node.inputs, [&](Value* input) { return refined_.contains(input); });
    const bool states_sizes = is_standard(node, "Reshape") || (is_stale && is_expect_shape(node));
    const bool is_restated = states_sizes && restate_target(node);

    bool is_refined =
        (is_stale || is_restated) && !node.op->operation->is_dynamic() && graph_.refine(node);
    if (node.as<Dimensions>() != nullptr && !checked_pairs_.empty()) {
      is_refined = shorten_formulas(node) || is_refined;
    }
    if (is_refined) {
      refined_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

 private:
  bool restate_target(Node& reshape) {
    const std::optional<Dims>& input = reshape.inputs[0]->facts.shape;
    const std::optional<Contents>& target = reshape.inputs[1]->facts.contents;
    if (!input || !target || !can_be_computed(*input) || !can_be_computed(*target)) {
      return false;
    }

    const Dim count = product(*input);
    const std::vector<Dim> factors = factors_of(count);

    Contents restated;
    SizePairs pairs;

    for (const Dim& size : *target) {
      restated.push_back(families_.restate(size, factors, pairs));
      if (restated.back() != size && !divide_exactly(count, restated.back())) {
        return false;
      }
    }

    // After the pooling, one query may well be broadcast against many texts.
    if (pairs.empty() || !families_.counts_tokens(count)) {
      return false;
    }

    Insertion added(graph_, reshape, target_);
    Term checked = added.term(reshape.inputs[0]);
    for (const std::array<Dim, 2>& pair : pairs) {
      if (checked_pairs_.insert(pair).second) {
        checked = expect_equal_sizes(checked, added.sizes(pair));
      }
    }

    graph_.set_input(reshape, 0, checked);
    graph_.set_input(reshape, 1, added.sizes(restated));
    return true;
  }

  /// A size that was read from a Reshape's result may be the quotient for its -1, or a symbol that
  /// keeps that result in use.
  bool shorten_formulas(Node& node) {
    Facts facts = node.output()->facts;
    if (!facts.contents || !can_be_computed(*facts.contents)) {
      return false;
    }

    for (Dim& size : *facts.contents) {
      if (is_kind(size, Expression::Kind::quotient)) {
        SizePairs pairs;
        const Dim restated =
            families_.restate(size, factors_of(size.expression().operands[0]), pairs);
        size = std::ranges::includes(checked_pairs_, pairs) ? restated : size;
      }
    }

    std::vector<Value*> inputs;
    const Dimensions dimensions(facts, inputs);
    graph_.set_operator(node, graph_.intern(dimensions), std::move(inputs));
    return graph_.refine(node);
  }

  Graph& graph_;
  const Target& target_;
  SizeFamilies families_;
  FlatSet<const Value*> refined_;
  SizePairs checked_pairs_;
};

}  // namespace

void match_broadcast_sizes(Graph& graph, const Target& target) {
  if (std::ranges::none_of(graph.nodes(),
                           [](const Node& node) { return node.as<FusedAttention>() != nullptr; })) {
    return;
  }

  SizeMatcher matcher(graph, target);
  walk_forward(graph, [&](Graph& /*graph*/, Node& node) { matcher.visit(node); });
  remove_dead_nodes(graph);
}

}  // namespace headrace
