#include "ops/contrib/forwarding.h"
#include "ops/contrib/fused_activations.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// What ONNX Runtime's optimizer makes of a convolutional network at its highest level. It stores
// pictures as [batch, blocks, height, width, channels of a block]. Here they are plain pictures
// with padded channels, which the reader has checked that no node can tell
// (`onnx/channel_blocks.h`). So only the weights are put back in order, once, at load.

namespace headrace {
namespace {

std::int64_t block_size_of(const Expansion& node) {
  const std::int64_t size = node.definition().integer("headrace.block_size", 0);
  if (size != 8 && size != 16) {
    fail<UnsupportedError>("it is supported only as ONNX Runtime's optimizer writes it to a file");
  }
  return size;
}

Term blocked_input(Expansion& node) {
  // Only a node that the reader has checked has one.
  block_size_of(node);

  return expect_shape({node, node.input(0)}, "the pictures",
                      {any_size, any_size, any_size, any_size});
}

void expand_reorder_input(Expansion& node) {
  const Term input = blocked_input(node);
  const Term pictures =
      node.definition().flag("channels_last") ? permute_axes(input, {0, 3, 1, 2}) : input;

  const std::int64_t block = block_size_of(node);
  const Dim channels = pictures.facts().shape.value()[1];
  if (channels.is_number() && channels.value() % block == 0) {
    node.set_output(pictures);
    return;
  }

  const Term count = size_along(pictures, 1);
  const Term missing = (count + (block - 1)) / block * block - count;
  node.set_output(pictures.apply("Pad", {size_list(node, {0, 0, 0, 0, 0, missing, 0, 0})}));
}

void expand_reorder_output(Expansion& node) {
  const auto channels = node.definition().required<std::int64_t>("channels");
  if (channels <= 0) {
    fail<ModelError>("channels must be positive, but is {}", channels);
  }

  Term pictures = blocked_input(node);
  if (pictures.facts().shape.value()[1] != channels) {
    pictures = expect_shape(slice_axis(pictures, 1, 0, channels), "the pictures",
                            {any_size, channels, any_size, any_size});
  }
  node.set_output(node.definition().flag("channels_last") ? permute_axes(pictures, {0, 2, 3, 1})
                                                          : pictures);
}

/// Filters are always in blocks, and their channels are if they fill one.
void expand_blocked_convolution(Expansion& node) {
  const Term stored(node, node.input(1));
  if (!stored.facts().has_fixed_shape() || stored.facts().shape->size() != 4) {
    fail<ModelError>("its weights must have four axes of fixed sizes");
  }

  const Shape shape = to_shape(*stored.facts().shape);
  const std::int64_t filters = block_size_of(node);
  const std::int64_t channels = shape[1] < filters ? 1 : filters;

  const Term blocks = reshaped(
      stored, {shape[0] / filters, shape[1] / channels, shape[2], shape[3], channels, filters});
  node.set_output(fused_convolution(
      reshaped(permute_axes(blocks, {0, 5, 1, 4, 2, 3}), {shape.begin(), shape.end()})));
}

void expand_blocked_pool(Expansion& node) {
  node.set_output(forward_to(node.definition().type, 19, node, {blocked_input(node)}));
}

void expand_blocked_upsample(Expansion& node) {
  const Definition& definition = node.definition();
  const auto scales = definition.required<Integers>("scales");
  if (scales.size() != 4 || scales[0] != 1 || scales[1] != 1) {
    fail<ModelError>("scales must hold four numbers, of which the first two are 1");
  }

  const Attributes attributes = {
      {"mode", definition.find<std::string>("mode").value_or("nearest")},
      {"coordinate_transformation_mode",
       definition.find<std::string>("coordinate_transformation_mode").value_or("asymmetric")},
      {"nearest_mode", std::string("floor")}};
  const Term factors = Term(node, node.integers(scales)).to(DataType::float32);
  node.set_output(blocked_input(node).apply("Resize", {nullptr, factors}, attributes));
}

}  // namespace

void register_blocked_channels(Registrar& registrar) {
  Registrar blocked = registrar.in_domain("com.microsoft.nchwc");
  blocked.add_expansion("Conv", 1, &expand_blocked_convolution);
  blocked.add_expansion("ReorderInput", 1, &expand_reorder_input);
  blocked.add_expansion("ReorderOutput", 1, &expand_reorder_output);
  blocked.add_expansion("Upsample", 1, &expand_blocked_upsample);
  for (const std::string_view type :
       {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}) {
    blocked.add_expansion(type, 1, &expand_blocked_pool);
  }
}

}  // namespace headrace
