#include "rewrite/liveness/picks.h"

#include "rewrite/liveness/axis_parts.h"
#include "rewrite/matching/match.h"

namespace headrace {
namespace {

/// Exporters write "to the end" as the largest number of 32 or 64 bits.
constexpr std::int64_t endless = (std::int64_t{1} << 31) - 1;

bool is_bounded_slice(const Node& slice) {
  const std::array<const Facts*, 3> lists = {&slice.inputs[1]->facts, &slice.inputs[2]->facts,
                                             slice.inputs[4] ? &slice.inputs[4]->facts : nullptr};
  const Inference bounds(lists, {});
  const Dim start = bounds.scalar(0);
  const Dim end = bounds.scalar(1);

  if (bounds.has_input(2) && !bounds.scalar(2).is_non_negative()) {
    return false;
  }
  if (start.is_number() && start.value() <= -endless) {
    return false;
  }
  if (!start.is_number() || !end.is_number()) {
    return (end - start).is_number();
  }
  return start.value() < 0 || (end.value() >= 0 && end.value() < endless);
}

}  // namespace

std::optional<std::size_t> picked_axis(const Node& node) {
  const bool is_slice = is_standard(node, "Slice");
  if (!(is_slice || is_standard(node, "Gather")) || node.findings.moved_inputs.empty() ||
      !has_ranks(node) || (is_slice && node.inputs[1]->facts.shape != Dims{1})) {
    return std::nullopt;
  }

  PerAxis<bool> passes;
  passes.resize(node.inputs[0]->facts.shape->size(), false);
  for (const AxisLink& link : node.findings.axis_links) {
    if (link.input == 0) {
      passes[link.input_axis] = true;
    }
  }

  if (std::ranges::count(passes, false) != 1) {
    return std::nullopt;
  }
  return std::ranges::find(passes, false) - passes.begin();
}

bool picks_few(const Node& node, std::size_t axis) {
  const bool is_slice = is_standard(node, "Slice");
  const Dim size = (*node.inputs[0]->facts.shape)[axis];
  const Dim count =
      is_slice ? (*node.output()->facts.shape)[axis] : product(*node.inputs[1]->facts.shape);

  if (size.is_number()) {
    return count.is_number() && count.value() <= size.value() / 2;
  }
  return is_slice ? is_bounded_slice(node) : count.is_number();
}

}  // namespace headrace
