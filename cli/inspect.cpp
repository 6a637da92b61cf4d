#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "findings.h"
#include "inputs.h"
#include "loading.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

Plan make_plan(const Arguments& arguments, const Model& model) {
  const std::vector<std::optional<Shape>> shapes = parse_shapes(arguments.shapes, model);
  std::map<std::string, PlanInput> inputs;

  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const ValueInfo& input = model.accepted_inputs()[index];
    if (shapes[index] || index < model.inputs().size()) {
      inputs.emplace(input.name, shapes[index] ? *shapes[index] : fixed_shape(input));
    }
  }
  return model.plan(inputs);
}

std::optional<Drawing> choose_drawing(const Arguments& arguments) {
  if (arguments.draw.empty()) {
    return std::nullopt;
  }
  return Drawing(arguments.draw == "graph" ? Drawing::Kind::graph : Drawing::Kind::program);
}

void load_and_plan(const Arguments& arguments, const ModelFile& file, Findings& findings) {
  std::optional<Drawing> drawing = choose_drawing(arguments);
  const Model model = load_skipping_if_allowed(arguments.load, [&](const LoadOptions& options) {
    return file.load(options, drawing ? &*drawing : nullptr);
  });
  print_warnings(model);

  findings.inputs = model.inputs();
  findings.outputs = model.outputs();
  findings.summary = model.summary();
  findings.drawing = drawing;

  if (!arguments.shapes.empty()) {
    findings.plan = make_plan(arguments, model);
  }
}

/// Stand-ins show how the rest of an unsupported model would run. The refusal stays the verdict.
void retry_with_stand_ins(Arguments arguments, const ModelFile& file, Findings& findings) {
  if (std::holds_alternative<Mock>(arguments.load.mock)) {
    return;
  }

  try {
    arguments.load.mock = true;
    load_and_plan(arguments, file, findings);
  } catch (const UnsupportedError&) {
    // It lacks more than operators, which the refusal says already.
  } catch (const Error& error) {
    *findings.refusal += fmt::format("\nWith stand-ins for those: {}", error.what());
  }
}

Findings examine(const Arguments& arguments) {
  const ModelFile file(arguments.model, arguments.load);
  Findings findings = {
      .inputs = file.inputs(), .outputs = file.outputs(), .metadata = file.metadata()};

  try {
    findings.unsupported = file.unsupported_operators(arguments.load);
    load_and_plan(arguments, file, findings);
  } catch (const UnsupportedError& error) {
    findings.refusal = error.what();
    retry_with_stand_ins(arguments, file, findings);
  }
  return findings;
}

void print_picture(const Arguments& arguments, const Findings& findings) {
  if (findings.drawing) {
    std::string title = std::filesystem::path(arguments.model).filename();
    if (!findings.summary->mocked.empty()) {
      title += fmt::format(" ({})", mock_mark(*findings.summary));
    }
    fmt::print("{}", findings.drawing->to_dot(title));
  }
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Findings findings = examine(arguments);
  if (!arguments.draw.empty()) {
    print_picture(arguments, findings);
  } else if (arguments.json) {
    print_marked_json(findings.summary.value_or(Summary()), to_json(findings));
  } else {
    print_tables(findings);
  }

  if (findings.refusal) {
    throw UnsupportedError(*findings.refusal);
  }
}

}  // namespace headrace::cli
