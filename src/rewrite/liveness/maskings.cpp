#include "ops/neural/attention.h"
#include "ops/pointwise/pointwise.h"
#include "rewrite/liveness/liveness.h"
#include "rewrite/liveness/sequences.h"
#include "rewrite/matching/formula.h"
#include "rewrite/matching/match.h"

// A masked mean multiplies the hidden states by the mask, and a masked maximum selects by it.

namespace headrace {
namespace {

/// Looks through Expands, for a value with one element per token that broadcasts to those rows.
Value* find_per_token(Value* operand, const Value* rows, const AxisPart& tokens) {
  while (const Node* expand = produced_by(operand, "Expand")) {
    operand = expand->inputs[0];
  }

  const Dims& full = *rows->facts.shape;
  Dims shape = operand->facts.shape.value_or(Dims());
  if (shape.size() + tokens.axis < full.size()) {
    return nullptr;
  }

  Dim& length = shape[shape.size() + tokens.axis - full.size()];
  const bool has_tokens = tokens.axis == 0 ? length == full[0] : length != 1;
  length = 1;
  if (shape.size() == full.size()) {
    shape[0] = 1;
  }
  return has_tokens && product(shape) == 1 ? operand : nullptr;
}

/// The standard Attention operator zeroes the rows that see no key, which says nothing of padding.
bool is_own_attention(const Value* value, const Node& reader) {
  while (value->producer != nullptr && value->producer->findings.is_view) {
    value = value->producer->inputs[0];
  }
  return producer_as<FusedAttention>(value) != nullptr &&
         std::ranges::find_first_of(value->producer->origins, reader.origins) !=
             value->producer->origins.end();
}

class MaskingFinder {
 public:
  MaskingFinder(Graph& graph, const Sequences& sequences, Node& node, const Demand& rows)
      : graph_(graph), sequences_(sequences), node_(node), rows_(rows) {
    for (const Value* input : node.inputs) {
      is_late_.push_back(!sequences.is_early(input) && !is_own_attention(input, node));
    }
    for (const Instruction& step : program().instructions()) {
      is_late_.push_back(std::ranges::any_of(
          step.sources(), [&](std::uint8_t source) { return is_late_[source]; }));
    }
  }

  /// The last one in the program, which has the most before it.
  std::optional<Masking> isolate() {
    for (std::size_t index = program().instruction_count; index-- > 0;) {
      const Instruction step = program().instructions()[index];
      const bool selects = step.function == Function::select;
      if (!selects && step.function != Function::multiply) {
        continue;
      }

      for (const std::size_t side : {0, 1}) {
        const std::size_t masked = selects ? 1 + side : side;
        Value* mask = mask_in(step.operands[selects ? 0 : 1 - side]);

        if (mask != nullptr && is_late_[step.operands[masked]]) {
          const std::optional<std::size_t> input = make_input(index, masked);
          return input ? std::optional(Masking{*input, mask, masked == 2}) : std::nullopt;
        }
      }
    }
    return std::nullopt;
  }

 private:
  const PointwiseProgram& program() const { return node_.as<Pointwise>()->program(); }

  Value* mask_in(std::size_t source) const {
    if (source >= node_.inputs.size()) {
      return nullptr;
    }
    Value* operand = node_.inputs[source];
    return sequences_.is_early(operand) && sequences_.is_data(operand)
               ? find_per_token(operand, node_.output(), rows_.part)
               : nullptr;
  }

  /// Makes that operand of that step an input of the node, which no other step reads.
  std::optional<std::size_t> make_input(std::size_t index, std::size_t operand) {
    const std::size_t source = program().instructions()[index].operands[operand];
    std::int64_t readers = 0;
    for (const Instruction& step : program().instructions()) {
      readers += std::ranges::count(step.sources(), source);
    }
    if (readers > 1) {
      return std::nullopt;
    }
    if (source < node_.inputs.size()) {
      return source;
    }

    Formula formula(node_);
    const Formula::Compiled first = formula.up_to(source).compile().value();
    Node& masked =
        graph_.insert(&node_, graph_.intern(Pointwise(first.program)), first.inputs, node_.origins);

    formula.read_instead(source, masked.output());
    const std::optional<Formula::Compiled> rest = formula.compile(masked.output());
    if (!rest) {
      graph_.remove(masked);
      return std::nullopt;
    }

    graph_.set_operator(node_, graph_.intern(Pointwise(rest->program)), rest->inputs);
    return 0;
  }

  Graph& graph_;
  const Sequences& sequences_;
  Node& node_;
  const Demand& rows_;

  /// For each register, whether it follows from the tokens' states.
  std::vector<bool> is_late_;
};

}  // namespace

Maskings isolate_maskings(Graph& graph) {
  const Sequences sequences(graph);
  Maskings maskings;

  for (Node& node : graph.nodes()) {
    const std::optional<Demand> rows =
        node.as<Pointwise>() == nullptr ? std::nullopt : sequences.rows_of(node.output());

    if (const auto masking =
            rows ? MaskingFinder(graph, sequences, node, *rows).isolate() : std::nullopt) {
      maskings.try_emplace(&node, *masking);
    }
  }
  return maskings;
}

}  // namespace headrace
