#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

/// `samples` are the history and then the input.
Term convolve_depthwise(const Term& samples, const Term& filters, std::int64_t dilation,
                        const Term& length) {
  Expansion& node = samples.node();
  const Dim taps = (*filters.facts().shape)[2];

  // A few taps are a pointwise formula over shifted views, which suits either order of the axes in
  // memory. Conv needs the channels innermost, and its two transposes took most of the time.
  constexpr std::int64_t most_unrolled_taps = 64;
  if (taps.is_number() && taps.value() >= 1 && taps.value() <= most_unrolled_taps) {
    const auto product = [&](std::int64_t tap) {
      const Term weights = merge_axes(slice_axis(filters, 2, tap, tap + 1), 1);
      return slice_axis(samples, 2, tap * dilation, length + tap * dilation) * weights;
    };

    Term sum = product(0);
    for (std::int64_t tap = 1; tap < taps.value(); ++tap) {
      sum = sum + product(tap);
    }
    return sum;
  }

  // Otherwise each channel's windows are a matrix.
  const Term offsets = count_to(size_along(filters, 2)) * dilation;
  const Term windows = take_along(samples, 2, insert_axes(count_to(length), {1}) + offsets);
  return merge_axes({node, node.apply("MatMul", {windows, permute_axes(filters, {0, 2, 1})})}, 2);
}

struct Convolved {
  Term output;
  Term state;
};

/// Of tensors [batch, channels, positions]. The past may be null.
Convolved convolve_causally(const Term& given, Value* past, std::int64_t dilation) {
  Expansion& node = given.node();
  if (dilation < 1 || dilation > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("{} cannot be a dilation", dilation);
  }

  const Term filters = expect_shape({node, node.input(1)}, "the weight", {any_size, 1, any_size});
  const Term channels = size_along(filters, 0);
  const Term input = expect_shape(given, "the input", {any_size, channels, any_size});
  const Term batch = size_along(input, 0);
  const Term length = size_along(input, 2);
  const Term history = (size_along(filters, 2) - 1) * dilation;

  const std::vector<AxisSize> state_shape = {batch, channels, history};
  const Term before = past == nullptr ? repeat_to(input.like(0), state_shape)
                                      : expect_shape({node, past}, "past_state", state_shape);
  const Term samples = join_along(2, {before, input});

  Term output = convolve_depthwise(samples, filters, dilation, length);
  if (Value* bias = node.optional_input(2)) {
    output = output + insert_axes(expect_shape({node, bias}, "the bias", {channels}), {1});
  }
  if (node.definition().choice("activation", {"none", "silu", "swish"}) > 0) {
    output = output * output.then(Function::sigmoid);
  }
  return {output, slice_axis(samples, 2, length, length + history)};
}

void expand_causal_convolution(Expansion& node) {
  const Definition& definition = node.definition();
  const auto [output, state] =
      convolve_causally({node, node.input(0)}, node.optional_input(3),
                        definition.opset < 29 ? 1 : definition.integer("dilation", 1));
  node.set_outputs({output, state});
}

void expand_microsoft_causal_convolution(Expansion& node) {
  const Definition& definition = node.definition();
  refuse_flags(node, {"state_window", "state_update_capacity", "state_length", "input_channels",
                      "input_channel_offset"});
  refuse_output(node, 2, "state_update");
  if (definition.integer("ndim", 1) != 1 || definition.integer("state_channels_last", -1) != -1) {
    fail<UnsupportedError>("only one spatial axis is supported, in the same place for the state");
  }

  const bool has_channels_last = definition.flag("channels_last");
  const auto turned = [&](Value* tensor) {
    return has_channels_last ? permute_axes({node, tensor}, {0, 2, 1}) : Term(node, tensor);
  };

  Value* past = node.optional_input(3);
  const auto [output, state] =
      convolve_causally(turned(node.input(0)), past == nullptr ? past : turned(past),
                        definition.integer("dilation", 1));
  node.set_outputs({turned(output), turned(state)});
}

}  // namespace

void register_causal_convolution(Registrar& registrar) {
  registrar.add_expansion("CausalConvWithState", 27, &expand_causal_convolution);
  registrar.in_domain(microsoft_domain)
      .add_expansion("CausalConvWithState", 1, &expand_microsoft_causal_convolution);
}

}  // namespace headrace
