#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/graph_builder.h"

namespace headrace {

struct GraphSource;

/// A node as a file spells it, less its inputs: what an operator parses.
///
/// It notes which attributes are read, since one that is not may have been meant to change the
/// result. So an operator reads all that it knows, whatever its inputs, or says to `ignore` them.
struct Definition {
  std::string_view domain;
  std::string_view type;

  /// The model's version of the domain.
  int opset = 1;
  const Attributes& attributes;
  std::size_t output_count = 1;
  const std::vector<GraphSource>* subgraphs = nullptr;

  /// The attributes and subgraphs that have been read, as views of their own names.
  mutable std::vector<std::string_view> read_names{};

  /// The attribute that is a graph. Throws `ModelError` if it is absent.
  const GraphSource& subgraph(std::string_view name) const;

  /// Nothing if the attribute is absent. Throws `ModelError` if it has another type.
  template <class T>
  std::optional<T> find(std::string_view name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) {
      return std::nullopt;
    }

    read_names.push_back(found->first);
    if (const T* value = std::get_if<T>(&found->second)) {
      return *value;
    }
    throw_wrong_type(name, Attribute(T()), found->second);
  }

  template <class T>
  T required(std::string_view name) const {
    std::optional<T> value = find<T>(name);
    if (!value) {
      throw_missing(name);
    }
    return std::move(*value);
  }

  std::int64_t integer(std::string_view name, std::int64_t fallback) const {
    return find<std::int64_t>(name).value_or(fallback);
  }

  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }

  float number(std::string_view name, float fallback) const {
    return find<float>(name).value_or(fallback);
  }

  std::optional<std::vector<std::int64_t>> integers(std::string_view name) const {
    return find<std::vector<std::int64_t>>(name);
  }

  /// The position of a text attribute among `choices`, the first of which is the default.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  /// For attributes that are valid, and cannot change a result.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// Throws `UnsupportedError` for an attribute that is not known.
  void require_known(const std::function<bool(std::string_view name)>& is_known) const;

  /// The same for one that was neither read nor ignored.
  void require_all_read() const;

  /// Text that is equal for two definitions exactly when they are the same.
  std::string identity() const;

 private:
  [[noreturn]] static void throw_missing(std::string_view name);
  [[noreturn]] static void throw_wrong_type(std::string_view name, const Attribute& expected,
                                            const Attribute& found);
};

}  // namespace headrace
