#include <fmt/ranges.h>

#include <map>
#include <ranges>
#include <unordered_map>

#include "base/errors.h"
#include "extension/stand_in.h"
#include "lowering/origins.h"
#include "tools/drawing/painter.h"

namespace headrace::tools {
namespace {

/// Such as "float32[?, 384]". The formulas of open sizes would crowd the picture.
std::string describe(const Facts& facts) {
  if (!facts.shape) {
    return fmt::format("{}{}{}", facts.is_sequence ? "sequence of " : "",
                       facts.is_map() ? "map to " : "", facts.dtype);
  }

  std::vector<std::string> sizes;
  for (const Dim& size : *facts.shape) {
    sizes.push_back(size.is_number() ? std::to_string(size.value()) : "?");
  }
  return fmt::format("{}[{}]", facts.dtype, fmt::join(sizes, ", "));
}

/// Such as "with Add, Relu".
std::string describe_fusion(const StepOrigin& origin) {
  constexpr std::size_t most_named = 3;

  std::vector<std::string_view> types;
  std::ranges::transform(origin.nodes, std::back_inserter(types), &NodeName::type);
  if (types.front() == origin.operator_type) {
    types.erase(types.begin());
  }

  return types.size() > most_named ? fmt::format("fuses {} nodes", origin.nodes.size())
                                   : fmt::format("fuses {}", fmt::join(types, ", "));
}

class GraphPainter final : public Painter {
  void paint_inputs(const GraphPart& part) override {
    if (!level().is_remainder) {
      for (const Value* input : part.inputs) {
        boxes_[input] = add_box({input->name});
      }
    }
  }

  void paint_node(const Node& node, Stage stage) override {
    if (node.is_shadow()) {
      return;
    }

    const std::shared_ptr<const StepOrigin> origin = origin_of_steps(node);
    Picture::Box box{.title = origin->operator_type,
                     .stage = stage,
                     .stream = stage == Stage::run ? node.stream : 0,
                     .is_stand_in = node.op->type == stand_in_kernel};
    if (!origin->nodes.empty()) {
      box.notes.push_back(origin->nodes.front().name);
    }
    if (origin->nodes.size() > 1 && stage == Stage::run) {
      box.notes.push_back(describe_fusion(*origin));
    }
    const std::size_t added = add_box(std::move(box));

    if (stage == Stage::run && !node.origins.empty()) {
      run_boxes_[{level().group, node.origins.front()->name}].push_back(added);
    }

    for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
      if (std::find(node.inputs.begin(), input, *input) == input) {
        add_arrow(*input, added);
      }
    }
    for (const Value* output : node.outputs) {
      boxes_[output] = added;
    }
    for (const Callee& callee : level().callees) {
      if (callee.node == &node) {
        picture().calls.push_back({added, callee.group});
      }
    }
  }

  void paint_program(const GraphPart& part, const Program& program) override {
    if (!level().is_remainder) {
      for (const NamedValue& output : part.outputs) {
        add_arrow(output.value, add_box({output.name}));
      }
    }

    // A batch comes after the regions within it, and its frame goes around theirs.
    for (const ClosureCall& sliced : std::views::reverse(program.closure_calls)) {
      frame_members(sliced);
    }
  }

  void frame_members(const ClosureCall& region) {
    std::optional<std::size_t> group;

    for (const NodeLayouts<Slot>& member : region.members) {
      for (const std::size_t box : run_boxes_[{level().group, member.name}]) {
        group = group ? group : add_group(region, picture().boxes[box].group);
        picture().boxes[box].group = group;
      }
    }
  }

  /// Constants have no box, and so no arrow.
  void add_arrow(const Value* value, std::size_t reader) {
    if (const auto found = boxes_.find(value); found != boxes_.end()) {
      picture().arrows.push_back({found->second, reader, describe(value->facts)});
    }
  }

  std::unordered_map<const Value*, std::size_t> boxes_;

  /// By their program's group, and the name that a region knows their node by.
  std::map<std::pair<std::optional<std::size_t>, std::string>, std::vector<std::size_t>> run_boxes_;
};

}  // namespace

std::unique_ptr<Painter> make_graph_painter() {
  return std::make_unique<GraphPainter>();
}

}  // namespace headrace::tools
