#include "extension/mock_messages.h"

#include <fmt/ranges.h>

#include "base/errors.h"
#include "headrace/text.h"

namespace headrace {
namespace {

std::string name_some(const std::vector<MockedNode>& nodes) {
  constexpr std::size_t most_named = 3;

  std::vector<std::string> names;
  for (const MockedNode& node : std::span(nodes).first(std::min(nodes.size(), most_named))) {
    names.push_back(fmt::format("'{}' ({})", node.name, node.type));
  }
  if (nodes.size() > most_named) {
    names.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string warn_of_stand_ins(const std::vector<MockedNode>& mocked) {
  return fmt::format("the model is mocked, so its results mean nothing: stand-ins replace {}: {}",
                     count_of(mocked.size(), "node"), name_some(mocked));
}

void mention_guesses(Error& error, const std::vector<MockedNode>& mocked) {
  std::vector<MockedNode> guesses = mocked;
  std::erase_if(guesses, [](const MockedNode& node) { return node.shaped_by != "first input"; });

  if (!guesses.empty()) {
    reword(error, fmt::format("{}; a stand-in is only shaped like its first input for {}, so "
                              "annotating those outputs in the file may help",
                              error.what(), name_some(guesses)));
  }
}

}  // namespace headrace
