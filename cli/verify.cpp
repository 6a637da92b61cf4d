#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "headrace/verification.h"
#include "inputs.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

using Culprit = Verification::Culprit;
using Output = Verification::Output;

bool outputs_agree(const Verification& found) {
  return std::ranges::all_of(found.outputs,
                             [](const Output& output) { return output.difference.is_tolerated; });
}

bool has_passed(const Verification& found) {
  return outputs_agree(found) && !found.first_difference && !found.first_nan;
}

Json to_json(const std::optional<Culprit>& culprit) {
  if (!culprit) {
    return nullptr;
  }

  Json fused_nodes = Json::array();
  for (const NodeName& node : culprit->fused_nodes) {
    fused_nodes.push_back(node.name);
  }
  return {{"node", culprit->node.name.empty() ? Json() : Json(culprit->node.name)},
          {"type", culprit->node.type},
          {"value", culprit->value},
          {"description", culprit->description},
          {"fused_nodes", fused_nodes}};
}

Json to_json(const Verification& found) {
  Json outputs = Json::array();
  for (const Output& output : found.outputs) {
    outputs.push_back({{"name", output.name},
                       {"error", output.difference.error},
                       {"agrees", output.difference.is_tolerated},
                       {"has_nan", output.has_nan}});
  }
  return {{"passed", has_passed(found)},
          {"outputs", outputs},
          {"values", found.value_count},
          {"compared_values", found.compared_count},
          {"largest_error", found.largest_error},
          {"first_difference", to_json(found.first_difference)},
          {"first_drift", to_json(found.first_drift)},
          {"first_nan", to_json(found.first_nan)}};
}

std::string describe(const NodeName& node) {
  return fmt::format("'{}' ({})", node.name, node.type);
}

void print_culprit(std::string_view title, const Culprit& culprit) {
  std::vector<TableRow> rows = {
      {"node",
       culprit.node.name.empty() ? "none: it is an input or a weight" : describe(culprit.node)},
      {"value", fmt::format("'{}': {}", culprit.value, culprit.description)}};

  for (const NodeName& node : culprit.fused_nodes) {
    rows.push_back({&node == culprit.fused_nodes.data() ? "fused with" : "", describe(node)});
  }

  fmt::print("\n{}\n", title);
  print_table(std::move(rows), "  ");
}

void print_tables(const Verification& found) {
  std::vector<TableRow> rows = {{"output", "error", "with rewrites"}};
  for (const Output& output : found.outputs) {
    rows.push_back({output.name, fmt::format("{:.2g}", output.difference.error),
                    output.difference.is_tolerated ? "agrees" : "DIFFERS",
                    output.has_nan ? "has NaN" : ""});
  }
  print_table(std::move(rows));

  fmt::print(
      "\nLooked for NaN in {}, and compared the {} that the rewrites leave: the largest "
      "error is {:.2g}.\n",
      count_of(found.value_count, "value"), found.compared_count, found.largest_error);

  if (found.first_difference) {
    print_culprit("The first difference", *found.first_difference);
  } else if (found.first_drift) {
    fmt::print("\nGiven the same inputs, each node agrees. The model magnifies their rounding.\n");
    print_culprit("Where that first exceeds the tolerance", *found.first_drift);
  } else if (!outputs_agree(found)) {
    fmt::print(
        "\nNo node differs when its result is asked for. Try --no-slicing and --streams 1.\n");
  }

  if (found.first_nan) {
    print_culprit(std::ranges::any_of(found.outputs, &Output::has_nan)
                      ? "The first NaN on the way to an output"
                      : "The first NaN, though no output has any",
                  *found.first_nan);
  }
}

std::string state_verdict(const Verification& found) {
  if (found.first_difference) {
    return fmt::format("node {} differs with rewrites", describe(found.first_difference->node));
  }
  if (!outputs_agree(found)) {
    return found.first_drift
               ? fmt::format(
                     "an output differs with rewrites, by rounding that shows from node {} on",
                     describe(found.first_drift->node))
               : "an output differs with rewrites";
  }
  return found.first_nan->node.name.empty()
             ? fmt::format("'{}' holds NaN from the start", found.first_nan->value)
             : fmt::format("node {} yields NaN", describe(found.first_nan->node));
}

}  // namespace

void verify(const Arguments& arguments) {
  const auto warn_and_make_inputs = [&](const Model& model) {
    print_warnings(model);
    return make_inputs(arguments, model);
  };
  const Verification found =
      headrace::verify(arguments.model, arguments.load, warn_and_make_inputs, arguments.tolerance);

  if (arguments.json) {
    print_marked_json(found.summary, to_json(found));
  } else {
    print_mock_mark(found.summary);
    print_tables(found);
  }

  if (!has_passed(found)) {
    throw FailedVerification(state_verdict(found));
  }
}

}  // namespace headrace::cli
