#include "graph/definition.h"

#include <fmt/ranges.h>

#include <array>

#include "base/elements.h"
#include "base/errors.h"
#include "graph/source.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, std::variant_size_v<Attribute>> attribute_kinds = {
    "an integer",       "a float",         "text", "a tensor", "a list of integers",
    "a list of floats", "a list of texts",
};

// Each of these writes its length first, so no two values run together into the same text.

void append(std::string& text, const std::string& value) {
  text += fmt::format("{}:{}", value.size(), value);
}

void append(std::string& text, const Tensor& value) {
  append(text, fingerprint(value));
}

template <class Number>
void append(std::string& text, Number value) {
  text.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <class Item>
void append(std::string& text, const std::vector<Item>& items) {
  append(text, items.size());
  for (const Item& item : items) {
    append(text, item);
  }
}

}  // namespace

const GraphSource& Definition::subgraph(std::string_view name) const {
  if (subgraphs != nullptr) {
    const auto found = std::ranges::find(*subgraphs, name, &GraphSource::name);
    if (found != subgraphs->end()) {
      read_names.push_back(found->name);
      return *found;
    }
  }
  throw_missing(name);
}

std::size_t Definition::choice(std::string_view name,
                               std::initializer_list<std::string_view> choices) const {
  const std::optional<std::string> value = find<std::string>(name);
  const auto* found = value ? std::ranges::find(choices, *value) : choices.begin();

  if (found == choices.end()) {
    fail<ModelError>("the attribute '{}' must be one of {}, but is '{}'", name,
                     fmt::join(std::span(choices), ", "), *value);
  }
  return found - choices.begin();
}

void Definition::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const auto found = attributes.find(name); found != attributes.end()) {
      read_names.push_back(found->first);
    }
  }
}

void Definition::require_all_read() const {
  require_known([&](std::string_view name) { return std::ranges::contains(read_names, name); });
}

void Definition::require_known(const std::function<bool(std::string_view name)>& is_known) const {
  const auto require = [&](std::string_view name) {
    // ONNX leaves names with two leading underscores to the tools that annotate a model.
    if (!name.starts_with("__") && !is_known(name)) {
      fail<UnsupportedError>("the attribute '{}' is not known for {} at opset {}", name, type,
                             opset);
    }
  };

  for (const auto& [name, attribute] : attributes) {
    require(name);
  }
  if (subgraphs != nullptr) {
    for (const GraphSource& graph : *subgraphs) {
      require(graph.name);
    }
  }
}

std::string Definition::identity() const {
  std::string text = fmt::format("{} {} {} {} ", domain, type, opset, output_count);

  for (const auto& [name, attribute] : attributes) {
    append(text, name);
    append(text, attribute.index());
    std::visit([&](const auto& value) { append(text, value); }, attribute);
  }
  return text;
}

void Definition::throw_missing(std::string_view name) {
  fail<ModelError>("the attribute '{}' is required", name);
}

void Definition::throw_wrong_type(std::string_view name, const Attribute& expected,
                                  const Attribute& found) {
  fail<ModelError>("the attribute '{}' must be {}, but is {}", name,
                   attribute_kinds[expected.index()], attribute_kinds[found.index()]);
}

}  // namespace headrace
