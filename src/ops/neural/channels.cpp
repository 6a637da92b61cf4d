#include "ops/neural/channels.h"

#include <numeric>

#include "base/errors.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {

// With a known rank these are constants. Read from the tensor's shape, they would make it a value
// with a second user, which takes no epilogue.

Value* spatial_axes(Expansion& node, Value* tensor) {
  if (const std::optional<Dims>& shape = tensor->facts.shape) {
    std::vector<std::int64_t> axes(std::max<std::size_t>(shape->size(), 2) - 2);
    std::iota(axes.begin(), axes.end(), 2);
    return node.integers(axes);
  }

  Value* rank = node.apply("Size", {node.apply("Shape", {tensor})});
  return node.apply("Range", {node.scalar(rank, 2), rank, node.scalar(rank, 1)});
}

Value* along_channels(Expansion& node, Value* vector, Value* tensor) {
  Value* axes = spatial_axes(node, tensor);
  if (axes->is_constant()) {
    std::vector<std::int64_t> sizes(1 + axes->facts.elements.element_count(), 1);
    sizes.front() = -1;
    return node.apply("Reshape", {vector, node.integers(sizes)});
  }

  Value* ones = node.apply("Expand", {node.integers({1}), node.apply("Shape", {axes})});
  Value* sizes = node.apply("Concat", {node.integers({-1}), ones}, {{"axis", std::int64_t{0}}});
  return node.apply("Reshape", {vector, sizes});
}

Value* lp_norm(Expansion& node, Value* value, const std::function<Value*(Value*)>& sum) {
  const std::int64_t order = node.definition().integer("p", 2);
  if (order < 1) {
    fail<ModelError>("the attribute 'p' must be positive, but is {}", order);
  }
  if (order == 2) {
    Value* squares = apply(node, Function::multiply, {value, value});
    return apply(node, Function::square_root, {sum(squares)});
  }

  const auto raise = [&](Value* base, double exponent) {
    return order == 1 ? base : apply(node, Function::power, {base, node.scalar(base, exponent)});
  };
  const auto exponent = static_cast<double>(order);
  return raise(sum(raise(apply(node, Function::absolute, {value}), exponent)), 1 / exponent);
}

}  // namespace headrace
