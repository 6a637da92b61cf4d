#include "ops/neural/layer_normalization.h"

#include "base/data_types.h"
#include "ops/neural/normalize.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

NormalizeParameters parse(const Definition& definition, bool centered) {
  return {.first_axis = definition.integer("axis", -1),
          .epsilon = definition.number("epsilon", 1e-5F),
          .centered = centered};
}

/// The type of the statistics as outputs. They are computed in float32 at least, whatever it is.
DataType stash_type(const Definition& definition) {
  return data_type_from_onnx(definition.integer("stash_type", 1));
}

void expand_layer_normalization(Expansion& node) {
  const DataType stashed = stash_type(node.definition());
  const NormalizeParameters parameters = parse(node.definition(), /*centered=*/true);
  const Term input(node, node.input(0));
  node.set_output(
      (normalized(input, parameters) * node.input(1)).plus_optional(node.optional_input(2)));

  if (node.has_output(1)) {
    const Statistics found = statistics_of(input, parameters);
    node.set_output_as(stashed, found.mean, 1);
    if (node.has_output(2)) {
      node.set_output_as(stashed, found.inverse_deviation, 2);
    }
  }
}

void expand_rms_normalization(Expansion& node) {
  const DataType stashed = stash_type(node.definition());
  const NormalizeParameters parameters = parse(node.definition(), /*centered=*/false);
  const Term input(node, node.input(0));
  const Term gain(node, node.input(1));
  node.set_output_as(node.exact_input(1)->facts.dtype,
                     normalized(input, parameters).to(gain.dtype()) * gain);

  if (node.has_output(1)) {
    node.set_output_as(stashed, statistics_of(input, parameters).inverse_deviation, 1);
  }
}

}  // namespace

Term normalized(const Term& input, const NormalizeParameters& parameters) {
  Expansion& node = input.node();
  if (input.dtype() != DataType::float64) {
    return {node, node.apply(Normalize(parameters), {input})};
  }

  const Statistics found = statistics_of(input, parameters);
  return (input - found.mean) * found.inverse_deviation;
}

Term refined_mean(const Term& input, Value* axes) {
  const Term rough = input.apply("ReduceMean", {axes});
  return rough + (input - rough).apply("ReduceMean", {axes});
}

Statistics statistics_of(const Term& input, const NormalizeParameters& parameters) {
  Value* axes = axes_from(input, parameters.first_axis);

  const Term mean = parameters.centered ? refined_mean(input, axes) : input.like(0);
  const Term distance = input - mean;
  const Term variance = (distance * distance).apply("ReduceMean", {axes}) + parameters.epsilon;
  return {parameters.centered ? mean : variance * 0,
          variance.then(Function::square_root).then(Function::reciprocal)};
}

void register_layer_normalization(Registrar& registrar) {
  // ONNX Runtime had it in this domain long before opset 17.
  registrar.add_expansion("LayerNormalization", 1, &expand_layer_normalization);
  registrar.add_expansion("RMSNormalization", 23, &expand_rms_normalization);

  // ONNX Runtime's own, although it has this domain.
  registrar.add_expansion("SimplifiedLayerNormalization", 1, &expand_rms_normalization);
}

}  // namespace headrace
