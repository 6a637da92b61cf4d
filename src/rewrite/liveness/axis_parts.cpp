#include "rewrite/liveness/axis_parts.h"

#include "ops/shape/reshaping.h"

namespace headrace {
namespace {

/// A reshape keeps each element's row-major number, and so the distance between two positions.
std::optional<AxisPart> regrouped(const AxisPart& part, const Value* from, const Value* to) {
  const Dims& before = *from->facts.shape;
  const Dims& after = *to->facts.shape;
  std::optional<Dim> inner = part.inner * product(axes_of(before, part.axis + 1, before.size()));

  for (std::size_t axis = after.size(); inner && axis-- > 0;) {
    if (divide_exactly(after[axis], part.size * *inner)) {
      return AxisPart{axis, part.size, *inner};
    }
    inner = divide_exactly(*inner, after[axis]);
  }
  return std::nullopt;
}

/// Across a link, in either direction.
std::optional<AxisPart> linked(const AxisPart& part, const Value* from, const Value* to,
                               std::size_t axis) {
  const Dim& size = (*to->facts.shape)[axis];
  if (part.is_whole(from) || size == 1) {
    return AxisPart{axis, size};
  }
  if (size == (*from->facts.shape)[part.axis]) {
    return AxisPart{axis, part.size, part.inner};
  }
  return std::nullopt;
}

}  // namespace

bool has_ranks(const Node& node) {
  const auto has_rank = [](const Value* value) { return value == nullptr || value->facts.shape; };
  return std::ranges::all_of(node.inputs, has_rank) && std::ranges::all_of(node.outputs, has_rank);
}

bool has_twins(const Node& node, std::size_t axis) {
  const auto twins = std::ranges::count_if(node.findings.twin_axes, [&](const TwinAxis& twin) {
    return twin.first_output_axis == axis && twin.axis == axis;
  });
  return twins == std::ranges::count_if(std::span(node.outputs).subspan(1), [](Value* output) {
           return output->facts.shape != Dims();
         });
}

std::optional<InputParts> trace_back(const Node& node, const AxisPart& part) {
  InputParts parts(node.inputs.size());
  if (node.as<Reshaping>() != nullptr) {
    parts[0] = regrouped(part, node.output(), node.inputs[0]);
    return parts[0] ? std::optional(parts) : std::nullopt;
  }

  bool is_linked = false;
  for (const AxisLink& link : node.findings.axis_links) {
    if (link.output_axis != part.axis) {
      continue;
    }

    parts[link.input] = linked(part, node.output(), node.inputs[link.input], link.input_axis);
    if (link.kind != AxisLink::Kind::same || !parts[link.input]) {
      return std::nullopt;
    }
    is_linked = true;
  }
  return is_linked ? std::optional(parts) : std::nullopt;
}

std::optional<AxisPart> trace_forward(const Node& node, std::size_t input, const AxisPart& part) {
  if (node.as<Reshaping>() != nullptr) {
    return input == 0 ? regrouped(part, node.inputs[0], node.output()) : std::nullopt;
  }

  const auto link = std::ranges::find_if(node.findings.axis_links, [&](const AxisLink& candidate) {
    return candidate.input == input && candidate.input_axis == part.axis &&
           candidate.kind == AxisLink::Kind::same;
  });
  return link == node.findings.axis_links.end()
             ? std::nullopt
             : linked(part, node.inputs[input], node.output(), link->output_axis);
}

}  // namespace headrace
