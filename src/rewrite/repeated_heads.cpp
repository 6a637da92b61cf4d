#include "rewrite/repeated_heads.h"

#include <algorithm>
#include <numeric>

#include "ops/neural/attention.h"
#include "ops/shape/expand.h"
#include "ops/shape/reshaping.h"

// Any chain of reshapes and transposes may lie between the Expand and the operand. All that such a
// chain can do is change the shape, and the order in which the expanded value's axes are walked.

namespace headrace {
namespace {

/// Axes of the expanded value, outermost first. Those of size 1 have no place in it.
using Order = std::vector<std::size_t>;

bool is_transpose(const Node& node) {
  return node.op->domain.empty() && node.op->type == "Transpose";
}

Order without_unit_axes(Order order, const Dims& sizes) {
  std::erase_if(order, [&](std::size_t axis) { return sizes[axis] == 1; });
  return order;
}

/// Nothing unless each axis that the node moves is made of whole axes of the expanded value.
std::optional<Order> transposed(const Order& order, const Dims& sizes, const Node& transpose) {
  std::vector<Order> parts;
  auto next = order.begin();

  for (const Dim& size : *transpose.inputs[0]->facts.shape) {
    Order& part = parts.emplace_back();
    for (Dim covered = 1; covered != size; covered = covered * sizes[part.back()]) {
      if (next == order.end()) {
        return std::nullopt;
      }
      part.push_back(*next++);
    }
  }

  std::vector<AxisLink> links = transpose.findings.axis_links;
  std::ranges::sort(links, {}, &AxisLink::output_axis);

  Order result;
  for (const AxisLink& link : links) {
    result.insert(result.end(), parts[link.input_axis].begin(), parts[link.input_axis].end());
  }
  return result;
}

/// The order in which `value` walks the axes of `expanded`, of which it is a chain of views.
std::optional<Order> order_of(const Value* value, const Value* expanded) {
  const Dims& sizes = *expanded->facts.shape;
  if (value == expanded) {
    Order order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    return without_unit_axes(order, sizes);
  }

  const Node& view = *value->producer;
  const std::optional<Order> order = order_of(view.inputs[0], expanded);
  return order && is_transpose(view) ? transposed(*order, sizes, view) : order;
}

/// The result of an Expand that only reshapes and transposes lead from, or null.
Value* find_expanded(const Value* value) {
  const Node* view = value->producer;
  if (view == nullptr || !value->facts.shape) {
    return nullptr;
  }
  if (view->as<Expand>() != nullptr) {
    return view->output();
  }

  const bool only_rearranges = view->as<Reshaping>() != nullptr || is_transpose(*view);
  return only_rearranges ? find_expanded(view->inputs[0]) : nullptr;
}

}  // namespace

Value* find_repeated_heads(const Value* operand, Matrices matrices) {
  Value* expanded = find_expanded(operand);
  if (expanded == nullptr || expanded->facts.shape->size() < 4) {
    return nullptr;
  }

  const Dims& sizes = *expanded->facts.shape;
  Dims shape = with_groups_merged(sizes);
  Order order(sizes.size());
  std::iota(order.begin(), order.end(), 0);

  if (matrices == Matrices::transposed) {
    std::swap(shape[shape.size() - 2], shape.back());
    std::swap(order[order.size() - 2], order.back());
  }

  const bool is_merge = operand->facts.shape == shape &&
                        order_of(operand, expanded) == without_unit_axes(order, sizes);
  return is_merge ? expanded : nullptr;
}

}  // namespace headrace
