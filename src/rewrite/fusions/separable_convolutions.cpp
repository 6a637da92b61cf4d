#include "lowering/emit/channels_last.h"
#include "ops/neural/separable_convolution.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// Larger layers have planes that stay in the cache anyway, and so few pixels that threads would
/// share the filters and each repeat the depthwise sums.
constexpr std::int64_t most_pointwise_weights = 16 << 10;

/// Null unless the node is an ordinary float32 convolution whose own operands have been checked in
/// full, so that no call can prove them wrong.
const Convolution* checked_convolution(const Node* node) {
  const auto* convolution = node == nullptr ? nullptr : node->as<Convolution>();
  if (convolution == nullptr || convolution->geometry().is_transposed() ||
      node->output()->facts.dtype != DataType::float32) {
    return nullptr;
  }

  const auto has_rank = [](const Value* input) { return input == nullptr || input->facts.shape; };
  const Value* bias = node->inputs[Convolution::bias_input];
  const bool is_checked = std::ranges::all_of(node->inputs, has_rank) &&
                          node->inputs[Convolution::weights_input]->facts.has_fixed_shape() &&
                          (bias == nullptr || bias->facts.has_fixed_shape());
  return is_checked ? convolution : nullptr;
}

bool is_pointwise(const Convolution& convolution, const Dims& weights) {
  const auto passes_through = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding_before == 0 &&
           axis.padding_after == 0;
  };
  return convolution.groups() == 1 && product(weights).value() <= most_pointwise_weights &&
         std::ranges::all_of(convolution.geometry().resolve_taps(spatial_sizes(weights)),
                             passes_through);
}

bool is_depthwise(const Convolution& convolution, const Dims& weights) {
  return weights[0] == convolution.groups() && weights[1] == 1;
}

/// Whether an operand that broadcasts to a tensor of that rank varies along its channels at most.
bool is_same_for_all_pixels(const Value* operand, std::size_t rank) {
  const Dims& shape = *operand->facts.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && rank - shape.size() + axis != channel_axis) {
      return false;
    }
  }
  return operand->facts.has_fixed_shape();
}

}  // namespace

void fuse_separable_convolution(Graph& graph, Node& node) {
  const Convolution* pointwise = checked_convolution(&node);
  if (pointwise == nullptr || !is_pointwise(*pointwise, *node.inputs[1]->facts.shape)) {
    return;
  }

  const Value* between = node.inputs[0];
  const Node* producer = between->producer;
  const Convolution* depthwise = checked_convolution(producer);
  if (depthwise == nullptr || !is_depthwise(*depthwise, *producer->inputs[1]->facts.shape) ||
      between->is_output || between->users.size() > 1) {
    return;
  }

  for (const Value* operand : depthwise->epilogue().operands_in(producer->inputs)) {
    if (!is_same_for_all_pixels(operand, between->facts.shape->size())) {
      return;
    }
  }

  std::vector<Value*> inputs = producer->inputs;
  inputs.insert(inputs.begin() + Convolution::first_epilogue_operand,
                {node.inputs[Convolution::weights_input], node.inputs[Convolution::bias_input]});
  std::ranges::copy(pointwise->epilogue().operands_in(node.inputs), std::back_inserter(inputs));

  const Origin* main_origin = node.main_origin;
  graph.redefine(node, graph.intern(SeparableConvolution(*depthwise, *pointwise)),
                 std::move(inputs));
  node.main_origin = main_origin;
}

}  // namespace headrace
