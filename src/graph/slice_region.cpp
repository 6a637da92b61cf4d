#include "graph/slice_region.h"

#include <algorithm>

#include "base/errors.h"
#include "graph/graph.h"

namespace headrace {
namespace {

std::optional<std::int64_t> parse_bytes(const Definition& definition, std::string_view name) {
  const std::optional<std::int64_t> bytes = definition.find<std::int64_t>(name);
  if (bytes && *bytes < 0) {
    fail<ModelError>("the attribute '{}' counts bytes, but is {}", name, *bytes);
  }
  return bytes;
}

bool is_row_table(const Value* value) {
  return value != nullptr && value->producer != nullptr &&
         value->producer->findings.gives_row_table;
}

}  // namespace

SliceHints SliceHints::parse(const Definition& definition) {
  return {definition.find<std::int64_t>("headrace.slice_axis"),
          parse_bytes(definition, "headrace.slice_k"), parse_bytes(definition, "headrace.slice_b")};
}

const AxisLink* CutNode::link_from(std::size_t input) const {
  const std::vector<AxisLink>& links = node->findings.axis_links;
  const auto link = std::ranges::find_if(links, [&](const AxisLink& candidate) {
    return candidate.input == input && candidate.output_axis == axis;
  });
  if (link == links.end()) {
    return nullptr;
  }

  const bool is_broadcast = link->kind == AxisLink::Kind::same &&
                            node->inputs[input]->facts.shape.value()[link->input_axis] == 1;
  return is_broadcast ? nullptr : &*link;
}

std::optional<std::size_t> CutNode::axis_of(std::size_t output) const {
  if (output == 0) {
    return axis;
  }

  for (const TwinAxis& twin : node->findings.twin_axes) {
    if (twin.first_output_axis == axis && twin.output == output) {
      return twin.axis;
    }
  }
  return std::nullopt;
}

bool CutNode::has_link(AxisLink::Kind kind) const {
  return std::ranges::any_of(node->findings.axis_links, [&](const AxisLink& link) {
    return link.output_axis == axis && link.kind == kind;
  });
}

bool touches_row_table(const Node& node) {
  return node.findings.gives_row_table || std::ranges::any_of(node.inputs, is_row_table);
}

bool keep_ragged_rows_whole(const std::vector<CutNode>& members) {
  // The reads of tables by members, less all the reads of those that members give.
  FlatMap<const Value*, std::int64_t> balances;

  for (const auto& [node, axis] : members) {
    if (axis != 0 && touches_row_table(*node)) {
      return false;
    }
    if (node->findings.gives_row_table) {
      balances[node->output()] -= std::ssize(node->output()->users);
    }
    for (const Value* input : node->inputs) {
      if (is_row_table(input)) {
        ++balances[input];
      }
    }
  }
  return std::ranges::all_of(balances, [](const auto& entry) { return entry.second == 0; });
}

}  // namespace headrace
