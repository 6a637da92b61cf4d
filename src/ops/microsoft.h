#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "graph/expansion.h"

// ONNX Runtime's own operators gain options without a new version, so each expansion says which
// ones it lacks.

namespace headrace {

inline constexpr std::string_view microsoft_domain = "com.microsoft";

inline void refuse_inputs(const Expansion& node,
                          std::initializer_list<std::pair<std::size_t, std::string_view>> inputs) {
  for (const auto& [index, name] : inputs) {
    if (index < node.input_count() && node.exact_inputs()[index] != nullptr) {
      fail<UnsupportedError>("the input {} is not supported", name);
    }
  }
}

inline void refuse_flags(const Expansion& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.definition().integer(name, 0) > 0) {
      fail<UnsupportedError>("the attribute {} is not supported", name);
    }
  }
}

inline void refuse_output(const Expansion& node, std::size_t index, std::string_view name) {
  if (node.has_output(index)) {
    fail<UnsupportedError>("the output {} is not supported", name);
  }
}

/// For an input that has several forms.
inline std::size_t rank_of(const Value* value, std::string_view name) {
  if (!value->facts.shape) {
    fail<UnsupportedError>("the rank of {} decides its meaning, but is not known", name);
  }
  return value->facts.shape->size();
}

}  // namespace headrace
