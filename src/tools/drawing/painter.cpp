#include "tools/drawing/painter.h"

#include <fmt/format.h>

namespace headrace::tools {

void Painter::begin_program(const GraphPart& part) {
  if (levels_.empty()) {
    levels_.emplace_back();
  } else {
    const Node* caller = level().current_node;
    picture_.groups.push_back(
        {.title = caller == nullptr ? "after a shape that depends on data" : caller->describe(),
         .parent = level().group});

    const std::size_t group = picture_.groups.size() - 1;
    levels_.back().callees.push_back({caller, group});
    levels_.push_back({group, caller == nullptr});
  }
  paint_inputs(part);
}

void Painter::end_program(const GraphPart& part, const Program& program) {
  paint_program(part, program);
  levels_.pop_back();
}

void Painter::begin_node(const Node& node) {
  levels_.back().current_node = &node;
}

void Painter::end_node(const Node& node, Stage stage) {
  paint_node(node, stage);
  levels_.back().current_node = nullptr;
}

std::size_t Painter::add_box(Picture::Box box) {
  box.group = box.group ? box.group : level().group;
  picture_.boxes.push_back(std::move(box));
  return picture_.boxes.size() - 1;
}

std::size_t Painter::add_group(const ClosureCall& region, std::optional<std::size_t> parent) {
  picture_.groups.push_back(
      {fmt::format("in slices: {}", region.kind), Picture::Group::Kind::sliced_region, parent});
  return picture_.groups.size() - 1;
}

}  // namespace headrace::tools
