#include <cmath>

#include "base/elements.h"
#include "ops/math/magnitudes.h"
#include "ops/neural/channels.h"
#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

/// Input `index` in the type of the data, which from opset 14 on it need not have.
Value* parameter(Expansion& node, std::size_t index) {
  return cast(node, node.input(index), node.input(0)->facts.dtype);
}

Value* multiply_add(Expansion& node, Value* value, Value* factor, Value* addend) {
  return apply(node, Function::add, {apply(node, Function::multiply, {value, factor}), addend});
}

Value* square(Expansion& node, Value* value) {
  return apply(node, Function::multiply, {value, value});
}

/// Multiplies each channel by input 1, and adds input 2.
Value* scale_channels(Expansion& node, Value* value) {
  return multiply_add(node, value, along_channels(node, parameter(node, 1), value),
                      along_channels(node, parameter(node, 2), value));
}

struct Moments {
  Value* mean;
  Value* variance;
};

Moments measure_channels(Expansion& node, Value* input) {
  Value* axes = node.apply("Concat", {node.integers({0}), spatial_axes(node, input)},
                           {{"axis", std::int64_t{0}}});

  const Term mean = refined_mean({node, input}, axes);
  Value* centered = apply(node, Function::subtract, {input, mean});
  return {node.apply("Reshape", {mean, node.integers({-1})}),
          node.apply("ReduceMean", {square(node, centered), axes}, {{"keepdims", 0}})};
}

/// Whether the mean can become part of the shift, which saves a step. The result then loses as many
/// digits as the mean is deviations from zero, and trained layers are within a few.
bool can_fold_mean(const Expansion& node, double epsilon) {
  constexpr double most_deviations = 32;

  const Value* means = node.exact_input(3);
  const Value* variances = node.exact_input(4);
  return means->is_constant() && variances->is_constant() &&
         std::ranges::equal(
             read_numbers(means->facts.elements), read_numbers(variances->facts.elements),
             [&](double mean, double variance) {
               return std::abs(mean) <= most_deviations * std::sqrt(variance + epsilon);
             });
}

/// Outputs 1 and 2 are inputs 3 and 4, moved toward what the batch measured.
void update_running_statistics(Expansion& node, const Moments& measured) {
  const double momentum = node.definition().number("momentum", 0.9F);

  for (std::size_t output = 1; output <= 2 && node.has_output(output); ++output) {
    Value* current = output == 1 ? measured.mean : measured.variance;
    Value* kept = apply(node, Function::multiply,
                        {parameter(node, output + 2), node.scalar(current, momentum)});
    node.set_output_as(node.exact_input(output + 2)->facts.dtype,
                       multiply_add(node, current, node.scalar(current, 1 - momentum), kept),
                       output);
  }
}

void expand_batch_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  Value* input = node.input(0);

  // Before opset 14, having more outputs is what asks for training.
  const bool is_training =
      definition.opset >= 14 ? definition.flag("training_mode") : node.has_output(1);
  const bool is_per_channel = definition.opset >= 9 || definition.flag("spatial", true);
  if (definition.opset < 14 && (node.has_output(3) || (is_training && !is_per_channel))) {
    fail<UnsupportedError>("saved statistics, and training with spatial=0, are not supported");
  }

  Moments statistics{parameter(node, 3), parameter(node, 4)};
  if (is_training) {
    statistics = measure_channels(node, input);
    update_running_statistics(node, statistics);
  } else {
    definition.ignore({"momentum"});
  }

  const auto spread = [&](Value* vector) {
    return is_per_channel ? along_channels(node, vector, input) : vector;
  };

  const double epsilon = definition.number("epsilon", 1e-5F);
  const Term deviation = (Term(node, statistics.variance) + epsilon).then(Function::square_root);
  const Term factor = Term(node, parameter(node, 1)) / deviation;
  const Term mean(node, statistics.mean);

  Term x(node, input);
  Term shift(node, parameter(node, 2));
  if (!is_training && can_fold_mean(node, epsilon)) {
    shift = shift - mean * factor;
  } else {
    x = x + spread(mean.then(Function::negate));
  }
  node.set_output(multiply_add(node, x, spread(factor), spread(shift)));
}

/// Over all axes after the second.
Value* normalize_planes(Expansion& node, Value* value) {
  return normalized({node, value},
                    {.first_axis = 2, .epsilon = node.definition().number("epsilon", 1e-5F)});
}

void expand_instance_normalization(Expansion& node) {
  node.set_output(scale_channels(node, normalize_planes(node, node.input(0))));
}

void expand_group_normalization(Expansion& node) {
  const auto groups = node.definition().required<std::int64_t>("num_groups");
  if (groups < 1) {
    fail<ModelError>("the attribute 'num_groups' must be positive, but is {}", groups);
  }

  // Statistics are computed in float32 at least.
  node.definition().ignore({"stash_type"});

  Value* shape = node.apply("Shape", {node.input(0)});
  const auto sizes = [&](std::int64_t first, std::int64_t end) {
    return node.apply("Slice", {shape, node.integers({first}), node.integers({end})});
  };
  const auto reshape = [&](Value* value, Value* target) {
    return node.apply("Reshape", {value, target}, {{"allowzero", std::int64_t{1}}});
  };

  Value* group_count = node.integers({groups});
  Value* grouped_shape = node.apply(
      "Concat",
      {sizes(0, 1), group_count, node.apply("Div", {sizes(1, 2), group_count}), sizes(2, max_rank)},
      {{"axis", std::int64_t{0}}});
  Value* planes = normalize_planes(node, reshape(node.input(0), grouped_shape));

  // The gain and the shift had an element per group until opset 21, and have one per channel since.
  node.set_output(node.definition().opset < 21 ? reshape(scale_channels(node, planes), shape)
                                               : scale_channels(node, reshape(planes, shape)));
}

void expand_local_response_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  const auto size = definition.required<std::int64_t>("size");
  if (size < 1) {
    fail<ModelError>("its size must be positive, but is {}", size);
  }
  Value* input = node.input(0);

  // As [batch, 1, channels, positions], a mean over neighbouring channels is a pool. A Reshape to
  // -1 could not tell the positions of an empty batch.
  const Term x(node, input);
  const Term planes(node, node.apply("Flatten", {input}, {{"axis", 2}}));
  Value* sizes = size_list(node, {size_along(x, 0), 1, size_along(x, 1), size_along(planes, 1)});
  Value* squares = node.apply("Reshape", {x * x, sizes}, {{"allowzero", 1}});
  Value* means = node.apply("AveragePool", {squares},
                            {{"kernel_shape", Integers{size, 1}},
                             {"pads", Integers{(size - 1) / 2, 0, size / 2, 0}},
                             {"count_include_pad", std::int64_t{1}}});
  means = node.apply("Reshape", {means, node.apply("Shape", {input})},
                     {{"allowzero", std::int64_t{1}}});

  Value* base = multiply_add(node, means, node.scalar(input, definition.number("alpha", 1e-4F)),
                             node.scalar(input, definition.number("bias", 1)));
  Value* exponent = node.scalar(input, definition.number("beta", 0.75F));
  node.set_output(
      apply(node, Function::divide, {input, apply(node, Function::power, {base, exponent})}));
}

void expand_lp_normalization(Expansion& node) {
  const Term given(node, node.input(0));
  Value* axes = node.integers({node.definition().integer("axis", -1)});

  // The result does not depend on the scale.
  const Term peak(node, node.apply("ReduceMax", {given.then(Function::absolute), axes}));
  Value* input = given * scale_for_squares(peak);
  Value* norm = lp_norm(node, input, [&](Value* powers) {
    return node.apply("ReduceSum", {powers, axes});
  });

  Value* zero = node.scalar(input, 0);
  node.set_output(apply(node, Function::select,
                        {apply(node, Function::equal, {norm, zero}), zero,
                         apply(node, Function::divide, {input, norm})}));
}

void expand_mean_variance_normalization(Expansion& node) {
  Value* input = node.input(0);
  Value* axes = node.integers(node.definition().integers("axes").value_or(Integers{0, 2, 3}));

  Value* centered = apply(node, Function::subtract, {input, refined_mean({node, input}, axes)});
  Value* deviation = apply(node, Function::square_root,
                           {node.apply("ReduceMean", {square(node, centered), axes})});

  const Definition& definition = node.definition();
  const double epsilon = definition.opset < 29 ? 1e-9 : definition.number("epsilon", 1e-9F);
  Value* divisor = apply(node, Function::add, {deviation, node.scalar(input, epsilon)});
  node.set_output(apply(node, Function::divide, {centered, divisor}));
}

}  // namespace

void register_channel_normalization(Registrar& registrar) {
  registrar.add_expansion("BatchNormalization", 7, &expand_batch_normalization);
  registrar.add_expansion("InstanceNormalization", 6, &expand_instance_normalization);
  registrar.add_expansion("GroupNormalization", 18, &expand_group_normalization);
  registrar.add_expansion("LRN", 1, &expand_local_response_normalization);
  registrar.add_expansion("LpNormalization", 1, &expand_lp_normalization);
  registrar.add_expansion("MeanVarianceNormalization", 9, &expand_mean_variance_normalization);
}

}  // namespace headrace
