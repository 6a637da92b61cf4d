#include <cmath>

#include "base/elements.h"
#include "ops/math/magnitudes.h"
#include "ops/neural/channels.h"
#include "ops/neural/layer_normalization.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

namespace headrace {
namespace {

/// Input `index` in the type of the data, which from opset 14 on it need not have.
Term parameter(Expansion& node, std::size_t index) {
  return Term(node, node.input(index)).to(node.input(0)->facts.dtype);
}

/// Multiplies each channel by input 1, and adds input 2.
Term scale_channels(const Term& x) {
  Expansion& node = x.node();
  return x * along_channels(node, parameter(node, 1), x) +
         along_channels(node, parameter(node, 2), x);
}

struct Moments {
  Term mean;
  Term variance;
};

Moments measure_channels(const Term& x) {
  Value* axes = size_list(x.node(), {0, spatial_axes(x.node(), x)});
  const Term mean = refined_mean(x, axes);
  const Term centered = x - mean;
  return {reshaped(mean, {-1}),
          (centered * centered).apply("ReduceMean", {axes}, {{"keepdims", 0}})};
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
    const Term current = output == 1 ? measured.mean : measured.variance;
    node.set_output_as(node.exact_input(output + 2)->facts.dtype,
                       current * (1 - momentum) + parameter(node, output + 2) * momentum, output);
  }
}

void expand_batch_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  const Term input(node, node.input(0));

  // Before opset 14, having more outputs is what asks for training.
  const bool is_training =
      definition.opset >= 14 ? definition.flag("training_mode") : node.has_output(1);
  const bool is_per_channel = definition.opset >= 9 || definition.flag("spatial", true);
  if (definition.opset < 14 && (node.has_output(3) || (is_training && !is_per_channel))) {
    fail<UnsupportedError>("saved statistics, and training with spatial=0, are not supported");
  }

  Moments statistics{parameter(node, 3), parameter(node, 4)};
  if (is_training) {
    statistics = measure_channels(input);
    update_running_statistics(node, statistics);
  } else {
    definition.ignore({"momentum"});
  }

  const auto spread = [&](Value* vector) {
    return is_per_channel ? along_channels(node, vector, input) : vector;
  };

  const double epsilon = definition.number("epsilon", 1e-5F);
  const Term factor =
      parameter(node, 1) / (statistics.variance + epsilon).then(Function::square_root);

  Term x = input;
  Term shift = parameter(node, 2);
  if (!is_training && can_fold_mean(node, epsilon)) {
    shift = shift - statistics.mean * factor;
  } else {
    x = x + spread(statistics.mean.then(Function::negate));
  }
  node.set_output(x * spread(factor) + spread(shift));
}

/// Over all axes after the second.
Term normalize_planes(const Term& x) {
  return normalized(x,
                    {.first_axis = 2, .epsilon = x.node().definition().number("epsilon", 1e-5F)});
}

void expand_instance_normalization(Expansion& node) {
  node.set_output(scale_channels(normalize_planes({node, node.input(0)})));
}

void expand_group_normalization(Expansion& node) {
  const auto groups = node.definition().required<std::int64_t>("num_groups");
  if (groups < 1) {
    fail<ModelError>("the attribute 'num_groups' must be positive, but is {}", groups);
  }

  // Statistics are computed in float32 at least.
  node.definition().ignore({"stash_type"});

  const Term x(node, node.input(0));
  const Term shape = sizes_of(node, x);
  const Term planes = normalize_planes(reshaped(
      node, x, {size_along(x, 0), groups, size_along(x, 1) / groups, sizes_of(node, x, 2)}));

  // The gain and the shift had an element per group until opset 21, and have one per channel since.
  node.set_output(node.definition().opset < 21 ? reshaped(node, scale_channels(planes), {shape})
                                               : scale_channels(reshaped(node, planes, {shape})));
}

void expand_local_response_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  const auto size = definition.required<std::int64_t>("size");
  if (size < 1) {
    fail<ModelError>("its size must be positive, but is {}", size);
  }
  // As [batch, 1, channels, positions], a mean over neighbouring channels is a pool. A Reshape to
  // -1 could not tell the positions of an empty batch.
  const Term x(node, node.input(0));
  const Term positions = size_along(x.apply("Flatten", {}, {{"axis", 2}}), 1);
  const Term squares = reshaped(node, x * x, {size_along(x, 0), 1, size_along(x, 1), positions});
  const Attributes window = {{"kernel_shape", Integers{size, 1}},
                             {"pads", Integers{(size - 1) / 2, 0, size / 2, 0}},
                             {"count_include_pad", 1}};
  const Term means = reshaped(node, squares.apply("AveragePool", {}, window), {sizes_of(node, x)});

  const Term base = means * definition.number("alpha", 1e-4F) + definition.number("bias", 1);
  node.set_output(x / base.then(Function::power, definition.number("beta", 0.75F)));
}

void expand_lp_normalization(Expansion& node) {
  const Term given(node, node.input(0));
  Value* axes = node.integers({node.definition().integer("axis", -1)});

  // The result does not depend on the scale.
  const Term x =
      given * scale_for_squares(given.then(Function::absolute).apply("ReduceMax", {axes}));
  const auto sum = [&](Value* powers) { return node.apply("ReduceSum", {powers, axes}); };
  const Term norm(node, lp_norm(node, x, sum));
  node.set_output(select(norm.then(Function::equal, 0), x.like(0), x / norm));
}

void expand_mean_variance_normalization(Expansion& node) {
  const Definition& definition = node.definition();
  Value* axes = node.integers(definition.integers("axes").value_or(Integers{0, 2, 3}));
  const double epsilon = definition.opset < 29 ? 1e-9 : definition.number("epsilon", 1e-9F);

  const Term x(node, node.input(0));
  const Term centered = x - refined_mean(x, axes);
  const Term variance = (centered * centered).apply("ReduceMean", {axes});
  node.set_output(centered / (variance.then(Function::square_root) + epsilon));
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
