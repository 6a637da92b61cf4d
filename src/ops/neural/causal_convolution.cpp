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

void expand_causal_convolution(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t dilation = definition.opset < 29 ? 1 : definition.integer("dilation", 1);
  if (dilation < 1 || dilation > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("{} cannot be a dilation", dilation);
  }

  const Term given(node, node.input(0));
  const Term filters = expect_shape({node, node.input(1)}, "the weight", {any_size, 1, any_size});
  const Term channels = size_along(filters, 0);
  const Term input = expect_shape(given, "the input", {any_size, channels, any_size});
  const Term batch = size_along(input, 0);
  const Term length = size_along(input, 2);
  const Term history = (size_along(filters, 2) - 1) * dilation;

  Value* past = node.optional_input(3);
  const std::vector<AxisSize> state_shape = {batch, channels, history};
  const Term before = past == nullptr ? repeat_to(input.like(0), state_shape)
                                      : expect_shape({node, past}, "past_state", state_shape);
  const Term samples = join_along(2, {before, input});

  Term output = convolve_depthwise(samples, filters, dilation, length);
  if (Value* bias = node.optional_input(2)) {
    output = output + insert_axes(expect_shape({node, bias}, "the bias", {channels}), {1});
  }
  if (definition.choice("activation", {"none", "silu", "swish"}) > 0) {
    output = output * output.then(Function::sigmoid);
  }
  node.set_outputs({output, slice_axis(samples, 2, length, length + history)});
}

}  // namespace

void register_causal_convolution(Registrar& registrar) {
  registrar.add_expansion("CausalConvWithState", 27, &expand_causal_convolution);
}

}  // namespace headrace
