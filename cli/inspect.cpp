#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "api/inspection/survey.h"
#include "commands.h"
#include "drawing/painter.h"
#include "findings.h"
#include "inputs.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

Plan make_plan(const Arguments& arguments, const Engine& engine) {
  const std::vector<std::optional<Shape>> shapes = parse_shapes(arguments.shapes, engine);
  std::map<std::string, PlanInput> inputs;

  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const ValueInfo& input = engine.accepted_inputs()[index];
    if (shapes[index] || index < engine.inputs().size()) {
      inputs.emplace(input.name, shapes[index] ? *shapes[index] : fixed_shape(input));
    }
  }
  return engine.plan(inputs);
}

std::unique_ptr<Painter> choose_painter(const Arguments& arguments) {
  if (arguments.draw.empty()) {
    return nullptr;
  }
  return arguments.draw == "graph" ? make_graph_painter() : make_program_painter();
}

void load_and_plan(const Arguments& arguments, const ModelSource& source, Findings& findings) {
  const std::unique_ptr<Painter> painter = choose_painter(arguments);
  const Engine engine(source, arguments.load, painter.get());
  print_warnings(engine);

  findings.inputs = engine.inputs();
  findings.outputs = engine.outputs();
  findings.summary = engine.summary();

  if (painter != nullptr) {
    findings.picture = painter->finish();
  }
  if (!arguments.shapes.empty()) {
    findings.plan = make_plan(arguments, engine);
  }
}

/// Stand-ins show how the rest of an unsupported model would run. The refusal stays the verdict.
void retry_with_stand_ins(Arguments arguments, const ModelSource& source, Findings& findings) {
  if (std::holds_alternative<Mock>(arguments.load.mock)) {
    return;
  }

  try {
    arguments.load.mock = true;
    load_and_plan(arguments, source, findings);
  } catch (const UnsupportedError&) {
    // It lacks more than operators, which the refusal says already.
  } catch (const Error& error) {
    *findings.refusal += fmt::format("\nWith stand-ins for those: {}", error.what());
  }
}

Findings examine(const Arguments& arguments) {
  const ModelSource source = read_model(arguments);
  Findings findings = {
      .inputs = source.graph.inputs, .outputs = source.graph.outputs, .metadata = source.metadata};

  try {
    findings.unsupported = count_unsupported_operators(source, arguments.load);
    load_and_plan(arguments, source, findings);
  } catch (const UnsupportedError& error) {
    findings.refusal = error.what();
    retry_with_stand_ins(arguments, source, findings);
  }
  return findings;
}

void print_picture(const Arguments& arguments, const Findings& findings) {
  if (findings.picture) {
    Picture picture = *findings.picture;
    picture.title = std::filesystem::path(arguments.model).filename();
    if (!findings.summary->mocked.empty()) {
      picture.title += fmt::format(" ({})", mock_mark(*findings.summary));
    }
    fmt::print("{}", to_dot(picture));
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
