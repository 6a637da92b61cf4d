#include "loading.h"

#include <fmt/format.h>

#include <regex>
#include <sstream>
#include <utility>

#include "text/text.h"

namespace headrace::cli {
namespace {

indexing::Item parse_item(const std::string& text) {
  static const std::regex pattern(R"((-?\d{1,18})?(?:(:)(-?\d{1,18})?(?::(-?\d{1,18})?)?)?)");
  if (text == "...") {
    return indexing::Ellipsis();
  }

  std::smatch match;
  if (text.empty() || !std::regex_match(text, match, pattern)) {
    throw InputError(fmt::format("in a selection, '{}' is no number, slice or ellipsis", text));
  }

  const auto number = [&](std::size_t group) {
    return match[group].matched ? std::optional<std::int64_t>(std::stoll(match[group]))
                                : std::nullopt;
  };
  if (!match[2].matched) {
    return number(1).value();
  }
  return indexing::Slice{number(1), number(3), number(4).value_or(1)};
}

}  // namespace

void add_selection(const std::string& argument, LoadOptions& options) {
  const std::size_t equals = argument.rfind('=');
  if (equals == std::string::npos) {
    throw InputError(fmt::format("a selection is NAME=INDEX, but got '{}'", argument));
  }

  Selection selection;
  std::istringstream items(argument.substr(equals + 1));
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    selection.push_back(parse_item(item));
  }
  options.select[argument.substr(0, equals)] = std::move(selection);
}

Model load_skipping_if_allowed(LoadOptions options,
                               const std::function<Model(const LoadOptions&)>& load) {
  try {
    return load(options);
  } catch (const UnsupportedError& refusal) {
    if (!std::exchange(options.skip_padding, false)) {
      throw;
    }

    Model model = load(options);
    fmt::print(stderr, "headrace: warning: {}\n", printable(refusal.what()));
    return model;
  }
}

Model load_model(const Arguments& arguments) {
  return load_skipping_if_allowed(arguments.load, [&](const LoadOptions& options) {
    return Model::load(arguments.model, options);
  });
}

}  // namespace headrace::cli
