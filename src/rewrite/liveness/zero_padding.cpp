#include "ops/shape/axes.h"
#include "rewrite/liveness/seeds.h"

namespace headrace {
namespace {

/// A boolean [samples, tokens], true where some query may see the token. Null if the sequence has
/// no padding.
Value* find_unmasked(Insertion& added, const Sequences& sequences, std::size_t sequence) {
  std::vector<Mask> masks;
  std::optional<Dims> sizes;

  for (const Node* attention : sequences.attentions()) {
    const Value* result = attention->output();
    if (sequences.has_padding(*attention) && sequences.attends_to_itself(*attention) &&
        sequences.sequence_of_keys(*attention) == sequence && sequences.has_early_sizes(result)) {
      masks.push_back(*sequences.mask_of(*attention));
      masks.back().parameters.queries_are_tokens = false;
      sizes = sizes_of_rows(result, sequences.rows_of(result)->part);
    }
  }

  if (!sizes) {
    return nullptr;
  }
  return live_tokens(added, no_tokens(added, *sizes), masks, {.is_absolute = true});
}

/// Gives a [samples, tokens] the axes of those rows.
Term spread_over(Insertion& added, const Term& flags, const Value* rows, const AxisPart& tokens) {
  const Dims& sizes = *flags.facts().shape;

  Dims shape;
  shape.resize(rows->facts.shape->size(), 1);
  shape[0] = sizes[0];
  shape[tokens.axis] = shape[tokens.axis] * sizes[1];
  return with_shape(flags, added.sizes(shape));
}

Term zero_unless(const Term& condition, const Term& term) {
  const bool can_select = is_defined_for(Function::select, term.dtype());
  const Term plain = can_select ? term : term.to(DataType::float32);
  return select(condition, plain, plain.like(0)).to(term.dtype());
}

}  // namespace

void zero_padding(Graph& graph, const Target& target, std::size_t output_count) {
  const Sequences sequences(graph);
  Insertion added(graph, nullptr, {graph.add_origin({"skip_padding", "Where"})}, target);

  std::vector<Value*> unmasked(sequences.count());
  for (std::size_t sequence = 0; sequence < unmasked.size(); ++sequence) {
    unmasked[sequence] = find_unmasked(added, sequences, sequence);
  }

  if (std::ranges::count(unmasked, nullptr) == std::ssize(unmasked)) {
    fail<UnsupportedError>("padding cannot be skipped: {}", sequences.explain_lack_of_padding());
  }

  for (std::size_t index = 0; index < output_count; ++index) {
    Value* value = graph.outputs()[index].value;
    const std::optional<Demand> rows = sequences.rows_of(value);

    if (rows && unmasked[rows->set] != nullptr) {
      const Term kept = spread_over(added, added.term(unmasked[rows->set]), value, rows->part);
      graph.set_output(index, zero_unless(kept, added.term(value)));
    }
  }
}

}  // namespace headrace
