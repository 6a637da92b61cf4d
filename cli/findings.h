#pragma once

#include "headrace/inspection.h"
#include "text/text.h"

namespace headrace::cli {

/// As much as could be found out about a model.
struct Findings {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;
  std::optional<Summary> summary;
  std::optional<Plan> plan;
  std::optional<Drawing> drawing;

  Summary::Counts unsupported;

  /// Why the model does not load as it was asked to.
  std::optional<std::string> refusal;
};

Json to_json(const Findings& findings);

void print_tables(const Findings& findings);

}  // namespace headrace::cli
