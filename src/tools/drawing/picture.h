#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/program/kernel.h"

namespace headrace::tools {

/// Boxes in nested groups, and arrows between them. Each is known by its position in its list.
struct Picture {
  struct Group {
    enum class Kind : std::uint8_t { nested_program, sliced_region };

    std::string title;
    Kind kind = Kind::nested_program;
    std::optional<std::size_t> parent{};
  };

  struct Box {
    std::string title;

    /// In small letters under the title.
    std::vector<std::string> notes{};

    /// An input or an output has none.
    std::optional<Stage> stage{};
    std::size_t stream = 0;
    bool is_stand_in = false;

    std::optional<std::size_t> group{};
  };

  struct Arrow {
    std::size_t from = 0;
    std::size_t to = 0;
    std::string label{};
  };

  /// From the box that runs a nested program to that program's group.
  struct Call {
    std::size_t box = 0;
    std::size_t group = 0;
  };

  std::string title;
  std::vector<Group> groups;
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::vector<Call> calls;
};

/// The picture in Graphviz's language, with a legend of the colours that it uses.
std::string to_dot(const Picture& picture);

}  // namespace headrace::tools
