#pragma once

#include <string>
#include <vector>

#include "headrace/extension.h"

namespace headrace {

/// Gives a *stand-in* to each node that Headrace cannot run, so that the model can be planned,
/// drawn and timed all the same. A stand-in yields zeros, so the results mean nothing.
struct Mock {
  /// Whether supported operators get stand-ins too. Control flow and sequences stay real, and so
  /// do weights and the arithmetic on sizes that shapes come from.
  bool override = false;

  /// Operators to spare, as "Type" or "domain.Type".
  std::vector<std::string> except_ops{};

  /// Nodes to spare, by name.
  std::vector<std::string> except_nodes{};

  /// Runs in place of the kernel that writes zeros, so that only the converter is mocked.
  extension::KernelFunction kernel{};
};

/// A node that has a stand-in.
struct MockedNode {
  std::string name;

  /// As "Type" or "domain.Type".
  std::string type;

  /// Where its outputs' shapes come from: "rule" for the operator's own, "annotation" for the
  /// file's, "first input", or "nothing", which gives a scalar. If they differ, the last of those.
  std::string shaped_by;
};

}  // namespace headrace
