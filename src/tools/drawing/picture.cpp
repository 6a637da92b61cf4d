#include "tools/drawing/picture.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "headrace/text.h"

namespace headrace::tools {
namespace {

using Box = Picture::Box;
using Group = Picture::Group;

struct Colours {
  std::string_view fill;
  std::string_view line;
};

// The hues are from Okabe and Ito's palette, which readers with any colour blindness tell apart.
constexpr Colours load_colours = {"#e6e6e6", "#8c8c8c"};
constexpr Colours shape_colours = {"#fdeab8", "#e69f00"};
constexpr std::array<Colours, 4> stream_colours = {{{"#c5e1f5", "#0072b2"},
                                                    {"#bfebdc", "#009e73"},
                                                    {"#f3d5e6", "#cc79a7"},
                                                    {"#f8d3b9", "#d55e00"}}};

constexpr Colours value_colours = {"#ffffff", "#333333"};
constexpr Colours nested_colours = {"#f7f7f2", "#8c8c8c"};
constexpr Colours sliced_colours = {"#f4f0fc", "#7b5cc4"};
constexpr std::string_view stand_in_line = "#cc0000";

/// A line of a legend.
struct Meaning {
  std::string text;
  Colours colours;
};

Meaning meaning_of(const Box& box) {
  if (!box.stage) {
    return {"input or output", value_colours};
  }
  if (box.stage == Stage::load) {
    return {"once, at load", load_colours};
  }
  if (box.stage == Stage::shape) {
    return {"once per shape", shape_colours};
  }
  return {fmt::format("every call, stream {}", box.stream),
          stream_colours[box.stream % stream_colours.size()]};
}

Meaning meaning_of(const Group& group) {
  return group.kind == Group::Kind::sliced_region ? Meaning{"sliced region", sliced_colours}
                                                  : Meaning{"nested program", nested_colours};
}

/// As text in one of Graphviz's HTML-like labels, which must be UTF-8. Of a long name, the end says
/// more than the start.
std::string escaped(std::string_view text, std::size_t most_bytes = 40) {
  std::size_t first = text.size() - std::min(text.size(), most_bytes);
  while (first > 0 && first < text.size() && (text[first] & 0xc0) == 0x80) {
    ++first;
  }
  const std::string shown = fmt::format("{}{}", first > 0 ? "..." : "", text.substr(first));

  std::string result;
  for (const char letter : printable(shown)) {
    const bool is_markup = std::string_view("<>&\"\\[]").contains(letter);
    result += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result.empty() ? " " : result;
}

class DotWriter {
 public:
  explicit DotWriter(const Picture& picture) : picture_(picture) {}

  std::string write() {
    line("digraph {{");
    line("graph [fontname=Helvetica, compound=true, nodesep=0.2, ranksep=0.28, pad=0.15];");
    line("node [fontname=Helvetica, fontsize=11, shape=box, height=0.3, margin=\"0.1,0.04\"];");
    line("edge [fontname=Helvetica, fontsize=8, fontcolor=\"#555555\", arrowsize=0.6];");

    write_members(std::nullopt);
    for (const Picture::Arrow& arrow : picture_.arrows) {
      write_arrow(arrow);
    }
    for (const Picture::Call& call : picture_.calls) {
      write_call(call);
    }

    write_legend();
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void write_members(std::optional<std::size_t> group) {
    for (std::size_t index = 0; index < picture_.boxes.size(); ++index) {
      if (picture_.boxes[index].group == group) {
        write_box(index);
      }
    }
    for (std::size_t index = 0; index < picture_.groups.size(); ++index) {
      if (picture_.groups[index].parent == group) {
        write_group(index);
      }
    }
  }

  void write_group(std::size_t index) {
    const Group& group = picture_.groups[index];
    const Meaning meaning = meaning_of(group);
    legend_.emplace(std::pair(stage_count, static_cast<std::size_t>(group.kind)), meaning);

    line("subgraph cluster_{} {{", index);
    line(R"(graph [label=<{}>, labeljust=l, fontsize=10, style="rounded,filled", )"
         R"(fillcolor="{}", color="{}"];)",
         escaped(group.title, 100), meaning.colours.fill, meaning.colours.line);
    write_members(index);
    line("}}");
  }

  void write_box(std::size_t index) {
    const Box& box = picture_.boxes[index];
    const Meaning meaning = meaning_of(box);
    if (box.stage) {
      legend_.emplace(std::pair(index_of(*box.stage), box.stream), meaning);
    }

    std::string label = escaped(box.title);
    for (const std::string& note : box.notes) {
      label += fmt::format(R"(<br/><font point-size="8" color="#444444">{}</font>)", escaped(note));
    }

    line(R"(b{} [label=<{}>, shape={}, style="rounded,filled{}", fillcolor="{}", color="{}"];)",
         index, label, box.stage ? "box" : "ellipse", box.is_stand_in ? ",dashed,bold" : "",
         meaning.colours.fill, box.is_stand_in ? stand_in_line : meaning.colours.line);
  }

  /// The data of a call flows along the strong arrows, so they are kept straight.
  void write_arrow(const Picture::Arrow& arrow) {
    const Box& from = picture_.boxes[arrow.from];
    const Box& to = picture_.boxes[arrow.to];
    const bool is_data = from.stage.value_or(Stage::run) == Stage::run &&
                         to.stage.value_or(Stage::run) == Stage::run;

    line(R"(b{} -> b{} [color="{}", penwidth={}, weight={}{}];)", arrow.from, arrow.to,
         meaning_of(is_data || from.stage ? from : to).colours.line, is_data ? 1.6 : 0.7,
         is_data ? 10 : 1,
         arrow.label.empty() ? "" : fmt::format(", label=< {}>", escaped(arrow.label)));
  }

  /// Graphviz points at a group by way of a box in it.
  void write_call(const Picture::Call& call) {
    const auto member = std::ranges::find(picture_.boxes, call.group, &Box::group);
    if (member != picture_.boxes.end()) {
      line("b{} -> b{} [lhead=cluster_{}, style=dashed, minlen=2];", call.box,
           member - picture_.boxes.begin(), call.group);
    }
  }

  void write_legend() {
    std::string cells;
    for (const auto& [order, meaning] : legend_) {
      cells += fmt::format(R"(<td border="1" bgcolor="{}" color="{}">{}</td>)",
                           meaning.colours.fill, meaning.colours.line, meaning.text);
    }

    line(R"(graph [labelloc=t, fontsize=11, label=<<table border="0" cellspacing="6" )"
         R"(cellpadding="4"><tr><td><b>{}</b></td>{}</tr></table>>];)",
         escaped(picture_.title, 200), cells);
  }

  const Picture& picture_;
  std::string text_;

  /// By stage and stream, and then the kinds of groups.
  std::map<std::pair<std::size_t, std::size_t>, Meaning> legend_;
};

}  // namespace

std::string to_dot(const Picture& picture) {
  return DotWriter(picture).write();
}

}  // namespace headrace::tools
