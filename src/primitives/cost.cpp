#include "primitives/cost.h"

#include "primitives/convolution.h"
#include "primitives/linear_attention.h"
#include "primitives/primitive.h"

namespace headrace {
namespace {

/// A pass, with `depth` multiply-adds for each element of `tensor`.
Cost with_products(const Operands& operands, const Layout& tensor, std::int64_t depth) {
  return {2 * static_cast<double>(tensor.element_count()) * static_cast<double>(depth),
          cost_of_pass(operands).bytes};
}

}  // namespace

double distinct_bytes(const Layout& layout) {
  auto bytes = static_cast<double>(size_of(layout.dtype));
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    const std::int64_t size = layout.shape[axis];
    bytes *= static_cast<double>(layout.strides[axis] == 0 && size > 1 ? 1 : size);
  }
  return bytes;
}

Cost cost_of_pass(const Operands& operands) {
  Cost cost;
  for (const auto& layouts : {operands.inputs, operands.outputs}) {
    for (const Layout* layout : layouts) {
      cost.bytes += distinct_bytes(*layout);
    }
  }
  return cost;
}

Cost cost_of_matrix_product(const Operands& operands) {
  return with_products(operands, operands.output(), operands.input(0).shape.back());
}

Cost cost_of_attention(const Operands& operands) {
  const Layout& value = operands.input(2);
  const std::int64_t keys = value.shape[value.rank() - 2];
  const std::int64_t depth = operands.input(0).shape.back();

  Layout queries = operands.output();
  queries.shape.back() = 1;
  return with_products(operands, queries, keys * (depth + value.shape.back()));
}

Cost cost_of_linear_attention(const Operands& operands) {
  // Each query reads a state, and each value is written to one.
  const std::int64_t depth = operands.input(0).shape.back();
  Cost cost = with_products(operands, operands.output(), depth);
  cost.flops += with_products(operands, operands.input(2), depth).flops;
  return cost;
}

Cost cost_of_convolution(const Operands& operands) {
  return with_products(operands, operands.output(), operands.input(1).shape[1]);
}

Cost cost_of_integer_convolution(const Operands& operands) {
  // The filters' zero points still have the shape that was packed.
  return with_products(operands, operands.output(), operands.input(3).shape[1]);
}

Cost cost_of_transposed_convolution(const Operands& operands) {
  // Each input pixel meets all taps of all filters.
  Layout pixels = operands.input(0);
  pixels.shape.back() = operands.output().shape.back();
  return with_products(operands, pixels, operands.input(1).shape[1]);
}

Cost cost_of_recurrence(const Operands& operands) {
  // Each gate's input meets one row of the recurrent weights.
  return with_products(operands, operands.input(0), operands.output().shape.back());
}

Cost cost_of_gather(const Operands& operands) {
  // Of the data, it reads only what it picks.
  return {.bytes = distinct_bytes(operands.input(1)) + 2 * distinct_bytes(operands.output())};
}

}  // namespace headrace
