#include "ops/registrar.h"
#include "ops/shape/sizes.h"

namespace headrace {
namespace {

std::int64_t block_size(const Expansion& node) {
  const auto size = node.definition().required<std::int64_t>("blocksize");
  if (size < 1 || size > std::numeric_limits<std::int32_t>::max()) {
    fail<ModelError>("{} cannot be a block size", size);
  }
  return size;
}

void expand_depth_to_space(Expansion& node) {
  const std::int64_t size = block_size(node);
  const bool has_channels_last = node.definition().choice("mode", {"DCR", "CRD"}) == 0;

  const Term input(node, node.input(0));
  Value* batch = size_along(input, 0);
  Value* channels = size_along(input, 1) / (size * size);
  Value* block = node.integers({size, size});
  const Term image = sizes_of(node, input, 2);

  const Term split = has_channels_last ? reshaped(node, input, {batch, block, channels, image})
                                       : reshaped(node, input, {batch, channels, block, image});
  const Integers order =
      has_channels_last ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3};
  node.set_output(reshaped(node, permute_axes(split, order), {batch, channels, image * size}));
}

void expand_space_to_depth(Expansion& node) {
  const std::int64_t size = block_size(node);
  const bool has_channels_last =
      node.definition().opset < 28 || node.definition().choice("mode", {"DCR", "CRD"}) == 0;

  const Term input(node, node.input(0));
  Value* block = node.integers({size});
  Value* rows = size_along(input, 2) / size;
  Value* columns = size_along(input, 3) / size;

  const Term split =
      reshaped(node, input, {sizes_of(node, input, 0, 2), rows, block, columns, block});
  const Integers order =
      has_channels_last ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4};
  Value* channels = size_along(input, 1) * (size * size);
  node.set_output(
      reshaped(node, permute_axes(split, order), {size_along(input, 0), channels, rows, columns}));
}

}  // namespace

void register_blocks(Registrar& registrar) {
  registrar.add_expansion("DepthToSpace", 1, &expand_depth_to_space);
  registrar.add_expansion("SpaceToDepth", 1, &expand_space_to_depth);
}

}  // namespace headrace
