#include "base/elements.h"
#include "ops/neural/normalize.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

NormalizeParameters parse(const Definition& definition, bool centered) {
  return {.first_axis = definition.integer("axis", -1),
          .epsilon = definition.number("epsilon", 1e-5F),
          .centered = centered};
}

/// The axes from `first` to the last, whatever the rank turns out to be.
Value* trailing_axes(Expansion& node, std::int64_t first) {
  Value* end = first < 0 ? node.constant(make_scalar(DataType::int64, 0))
                         : node.apply("Size", {node.apply("Shape", {node.input(0)})});
  return node.apply("Range",
                    {node.scalar(end, static_cast<double>(first)), end, node.scalar(end, 1)});
}

/// Only training reads these, so they are computed apart and dropped when nothing does.
void add_statistics(Expansion& node, const NormalizeParameters& parameters) {
  Value* input = node.input(0);
  Value* axes = trailing_axes(node, parameters.first_axis);
  Value* mean = node.apply("ReduceMean", {input, axes});
  node.set_output_as(DataType::float32, mean, 1);

  if (node.has_output(2)) {
    Value* centered = apply(node, Function::subtract, {input, mean});
    Value* variance =
        node.apply("ReduceMean", {apply(node, Function::multiply, {centered, centered}), axes});
    Value* padded = apply(node, Function::add, {variance, node.scalar(input, parameters.epsilon)});
    Value* deviation = apply(node, Function::square_root, {padded});
    node.set_output_as(DataType::float32, apply(node, Function::reciprocal, {deviation}), 2);
  }
}

void expand_layer_normalization(Expansion& node) {
  const NormalizeParameters parameters = parse(node.definition(), /*centered=*/true);

  Value* result = node.apply(Normalize(parameters), {node.input(0)});
  result = apply(node, Function::multiply, {result, node.input(1)});
  if (Value* shift = node.optional_input(2)) {
    result = apply(node, Function::add, {result, shift});
  }
  node.set_output(result);

  if (node.has_output(1)) {
    add_statistics(node, parameters);
  }
}

void expand_rms_normalization(Expansion& node) {
  const Normalize normalize(parse(node.definition(), /*centered=*/false));
  Value* gain = node.input(1);
  Value* normalized = cast(node, node.apply(normalize, {node.input(0)}), gain->facts.dtype);
  node.set_output_as(node.exact_input(1)->facts.dtype,
                     apply(node, Function::multiply, {normalized, gain}));
}

}  // namespace

void register_layer_normalization(Registrar& registrar) {
  registrar.add_expansion("LayerNormalization", 17, &expand_layer_normalization);
  registrar.add_expansion("RMSNormalization", 23, &expand_rms_normalization);
}

}  // namespace headrace
