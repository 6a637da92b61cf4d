#include "ops/neural/channels.h"

#include <numeric>

#include "base/errors.h"
#include "ops/shape/sizes.h"

namespace headrace {

// With a known rank these are constants. Read from the tensor's shape, they would make it a value
// with a second user, which takes no epilogue.

Value* spatial_axes(Expansion& node, Value* tensor) {
  if (const std::optional<Dims>& shape = tensor->facts.shape) {
    std::vector<std::int64_t> axes(std::max<std::size_t>(shape->size(), 2) - 2);
    std::ranges::iota(axes, 2);
    return node.integers(axes);
  }

  return axes_from({node, tensor}, 2);
}

Value* along_channels(Expansion& node, Value* vector, Value* tensor) {
  if (const std::optional<Dims>& shape = tensor->facts.shape) {
    std::vector<std::int64_t> sizes(std::max<std::size_t>(shape->size(), 2) - 1, 1);
    sizes.front() = -1;
    return reshaped({node, vector}, sizes);
  }
  return along_axis(node, reshaped({node, vector}, {-1}), tensor, 1);
}

Value* lp_norm(Expansion& node, Value* value, const std::function<Value*(Value*)>& sum) {
  const std::int64_t order = node.definition().integer("p", 2);
  if (order < 1) {
    fail<ModelError>("the attribute 'p' must be positive, but is {}", order);
  }
  const Term x(node, value);
  if (order == 2) {
    return apply(node, Function::square_root, {sum(x * x)});
  }

  const auto raise = [&](const Term& base, double exponent) {
    return order == 1 ? base : base.then(Function::power, exponent);
  };
  const auto exponent = static_cast<double>(order);
  return raise({node, sum(raise(x.then(Function::absolute), exponent))}, 1 / exponent);
}

}  // namespace headrace
