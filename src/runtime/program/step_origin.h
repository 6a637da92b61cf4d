#pragma once

#include <string>
#include <vector>

#include "headrace/observer.h"

namespace headrace {

/// The node that a step came from. All steps of that node share it.
struct StepOrigin {
  /// How errors name it.
  std::string description;

  /// As in `KernelEvent`.
  std::string operator_type{};
  std::vector<NodeName> nodes{};

  /// As in `Origin`. The steps of such a node stay only if something reads their results.
  bool is_shadow = false;
};

}  // namespace headrace
