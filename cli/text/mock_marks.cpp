#include "text/mock_marks.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace headrace::cli {

std::string mock_mark(const Summary& summary) {
  return summary.mocked.empty()
             ? ""
             : fmt::format("MOCKED: stand-ins replace {}", count_of(summary.mocked.size(), "node"));
}

void print_warnings(const Model& model) {
  for (const std::string& warning : model.warnings()) {
    fmt::print(stderr, "headrace: warning: {}\n", printable(warning));
  }
}

void print_mock_mark(const Summary& summary) {
  if (!summary.mocked.empty()) {
    fmt::print("{}\n\n", mock_mark(summary));
  }
}

void print_marked_json(const Summary& summary, const Json& document) {
  Json marked = Json::object();
  for (const MockedNode& node : summary.mocked) {
    marked["mocked"].push_back(
        {{"name", node.name}, {"type", node.type}, {"shaped_by", node.shaped_by}});
  }

  marked.update(document);
  print_json(marked);
}

}  // namespace headrace::cli
