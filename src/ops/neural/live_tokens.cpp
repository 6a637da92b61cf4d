#include "ops/neural/live_tokens.h"

namespace headrace {

void LiveTokens::infer(Inference& rule) const {
  Dims shape = rule.shape(0);
  rule.link_axis(0, 0, 0);
  std::size_t input = 1;

  for (const LiveTokensParameters::Mask& mask : parameters_.masks) {
    Dims scores;
    scores.resize(mask.rank, 1);

    for (std::size_t operand = 1; operand < mask.scores.input_count; ++operand, ++input) {
      scores = broadcast(scores, rule.shape(input));
      if (rule.shape(input).size() == mask.rank) {
        rule.link_axis(input, 0, 0);
      }
    }

    shape = broadcast(shape, {scores[0], scores.back()});
    if (mask.queries_are_tokens) {
      shape = broadcast(shape, {scores[mask.rank - 2]});
    }
  }

  rule.set_facts(Facts{.dtype = DataType::boolean, .shape = shape}.detached());
}

void LiveTokens::convert(Conversion& node, Emitter& emit) const {
  node.set_output(
      emit.launch(live_tokens_primitive, parameters_, node.inputs(), node.output_shape()));
}

}  // namespace headrace
