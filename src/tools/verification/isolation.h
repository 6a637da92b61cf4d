#pragma once

#include <span>

#include "graph/source.h"

namespace headrace::tools {

/// A model in which some values are computed from the nearest others that a caller can give.
struct Isolation {
  ModelSource source;

  /// The values that have become inputs, after the model's own.
  std::vector<std::string> given{};

  /// What each of the wanted values is called there. One that is also given has another name.
  std::vector<std::string> results{};
};

/// `source` has no calls of functions. `available` are values of its outermost graph.
Isolation isolate(ModelSource source, std::span<const std::string> wanted,
                  std::span<const ValueInfo> available);

}  // namespace headrace::tools
