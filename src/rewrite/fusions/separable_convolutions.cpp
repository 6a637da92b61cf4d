#include <ranges>
#include <unordered_set>

#include "lowering/emit/channels_last.h"
#include "ops/neural/pool.h"
#include "ops/neural/separable_convolution.h"
#include "rewrite/matching/rewrites.h"

namespace headrace {
namespace {

/// Larger layers have planes that stay in the cache anyway, and too few rows for the threads, which
/// do better to share their filters. Joining layers changes no bit, so the threads may decide it.
std::int64_t most_pointwise_weights(const Target& target) {
  return target.threads <= 4 ? 64 << 10 : 16 << 10;
}

/// Of a window of 5 with a dilation of 2, and of a pool of 4x4. Both keep their rows in the cache.
constexpr std::int64_t most_kept_reach = 8;
constexpr std::int64_t most_pooled_pixels = 16;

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

const Dims& weights_of(const Node* convolution) {
  return *convolution->inputs[Convolution::weights_input]->facts.shape;
}

bool is_pointwise(const Node* node, const Target& target) {
  const Convolution* convolution = checked_convolution(node);
  const auto passes_through = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding_before == 0 &&
           axis.padding_after == 0;
  };
  return convolution != nullptr && convolution->groups() == 1 &&
         product(weights_of(node)).value() <= most_pointwise_weights(target) &&
         std::ranges::all_of(convolution->geometry().resolve_taps(spatial_sizes(weights_of(node))),
                             passes_through);
}

bool is_depthwise(const Node* node) {
  const Convolution* convolution = checked_convolution(node);
  return convolution != nullptr && weights_of(node)[0] == convolution->groups() &&
         weights_of(node)[1] == 1;
}

/// Whether the rows under a depthwise window are few enough to be kept for the next ones, and none
/// is skipped.
bool can_follow_expansion(const Node* node) {
  if (!is_depthwise(node)) {
    return false;
  }

  const Window window =
      node->as<Convolution>()->geometry().resolve_taps(spatial_sizes(weights_of(node)));
  return window.size() <= 2 && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.reach() <= most_kept_reach && axis.stride <= axis.reach() + 1;
         });
}

bool is_tiling_pool(const Node* node) {
  const WindowGeometry* geometry = node == nullptr ? nullptr : max_pool_geometry(*node);
  return geometry != nullptr && geometry->is_tiling() && geometry->declared_taps().size() <= 2 &&
         product(geometry->declared_taps()).value() <= most_pooled_pixels;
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

/// The one node that reads a convolution's result, and as its data, if the result can do without
/// memory of its own. Else null.
Node* next_layer(const Node* convolution) {
  const Value* result = convolution->output();
  const auto is_uniform = [&](const Value* operand) {
    return is_same_for_all_pixels(operand, result->facts.shape->size());
  };

  const std::span operands =
      std::span(convolution->inputs).subspan(Convolution::first_epilogue_operand);
  if (result->is_output || result->users.size() != 1 ||
      !std::ranges::all_of(operands, is_uniform)) {
    return nullptr;
  }

  Node* reader = *result->users.begin();
  return reader->inputs[0] == result && std::ranges::count(reader->inputs, result) == 1 ? reader
                                                                                        : nullptr;
}

/// A pointwise convolution between two depthwise ones goes with the one that has more channels, so
/// that the smaller tensor is stored.
bool is_projection(const Node* node, const Target& target) {
  return is_pointwise(node, target) &&
         (weights_of(node)[0].value() <= weights_of(node)[1].value() ||
          !can_follow_expansion(next_layer(node)));
}

/// The nodes of one `SeparableConvolution`.
struct SeparableLayers {
  std::vector<Node*> convolutions;
  std::size_t depthwise = 0;
  Node* pool = nullptr;
};

SeparableLayers layers_around(Node& depthwise, const std::unordered_set<const Node*>& taken,
                              const Target& target) {
  SeparableLayers layers;

  Node* before = depthwise.inputs[0]->producer;
  if (is_pointwise(before, target) && !taken.contains(before) && next_layer(before) == &depthwise &&
      can_follow_expansion(&depthwise)) {
    layers = {{before}, 1};
  }

  layers.convolutions.push_back(&depthwise);
  if (Node* after = next_layer(&depthwise); is_projection(after, target)) {
    layers.convolutions.push_back(after);
  }
  if (Node* after = next_layer(layers.convolutions.back()); is_tiling_pool(after)) {
    layers.pool = after;
  }
  return layers;
}

void join_layers(Graph& graph, const SeparableLayers& layers) {
  std::vector<Value*> inputs = {layers.convolutions.front()->inputs[0]};
  std::vector<Convolution> convolutions;

  for (const Node* node : layers.convolutions) {
    inputs.append_range(node->inputs | std::views::drop(1));
    convolutions.push_back(*node->as<Convolution>());
  }

  Node& last = layers.pool != nullptr ? *layers.pool : *layers.convolutions.back();
  const Origin* main_origin = layers.convolutions.back()->main_origin;
  const SeparableConvolution joined(
      std::move(convolutions), layers.depthwise,
      layers.pool != nullptr ? std::optional(*max_pool_geometry(last)) : std::nullopt);

  graph.redefine(last, graph.intern(joined), std::move(inputs));
  last.main_origin = main_origin;
}

}  // namespace

void fuse_separable_convolutions(Graph& graph, const Target& target) {
  // What it saves is the traffic of a processor's caches.
  if (!target.device.is_host()) {
    return;
  }

  std::vector<SeparableLayers> found;
  std::unordered_set<const Node*> taken;

  for (Node& node : graph.nodes()) {
    // A convolution of one tap and one channel is of both kinds.
    if (is_depthwise(&node) && !taken.contains(&node)) {
      SeparableLayers layers = layers_around(node, taken, target);
      if (layers.convolutions.size() > 1 || layers.pool != nullptr) {
        taken.insert(layers.convolutions.begin(), layers.convolutions.end());
        found.push_back(std::move(layers));
      }
    }
  }

  for (const SeparableLayers& layers : found) {
    join_layers(graph, layers);
  }
}

}  // namespace headrace
