#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "api/arguments.h"
#include "api/survey.h"
#include "base/errors.h"
#include "base/layout.h"
#include "commands.h"
#include "inputs.h"
#include "mock_marks.h"
#include "onnx/reader.h"
#include "painter.h"
#include "text.h"

namespace headrace::cli {
namespace {

/// As much as could be found out about a model.
struct Findings {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;
  std::optional<Summary> summary;
  std::optional<Plan> plan;
  std::optional<Picture> picture;

  Summary::Counts unsupported;

  /// Why the model does not load as it was asked to.
  std::optional<std::string> refusal;
};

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
    findings.picture = painter->finish(engine.summary());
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
  const ModelSource source = onnx::read_model(arguments.model);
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

Json to_json(const Dimension& dimension) {
  if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
    return *size;
  }
  const auto* name = std::get_if<std::string>(&dimension);
  return name != nullptr ? Json(*name) : Json();
}

Json to_json(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    Json shape;
    if (value.shape) {
      shape = Json::array();
      for (const Dimension& dimension : *value.shape) {
        shape.push_back(to_json(dimension));
      }
    }

    const Json dtype = value.dtype == DataType::undefined ? Json() : Json(name_of(value.dtype));
    list.push_back({{"name", value.name}, {"dtype", dtype}, {"shape", shape}});
  }
  return list;
}

Json to_json(const Findings& findings) {
  Json document = {{"inputs", to_json(findings.inputs)},
                   {"outputs", to_json(findings.outputs)},
                   {"metadata", findings.metadata},
                   {"unsupported", findings.unsupported}};

  if (findings.refusal) {
    document["refusal"] = *findings.refusal;
  }
  if (findings.summary) {
    document["operators"] = {{"file", findings.summary->source_operators},
                             {"rewritten", findings.summary->rewritten_operators}};

    document["fusions"] = Json::array();
    for (const auto& [fusion, count] : findings.summary->fusions) {
      document["fusions"].push_back(
          {{"operator", fusion.operator_type}, {"from", fusion.source_types}, {"count", count}});
    }
    for (const Summary::Stage& stage : findings.summary->stages) {
      document["stages"].push_back({{"name", stage.name}, {"kernels", stage.kernels}});
    }
    document["streams"] = findings.summary->streams;
    document["kernels_per_stream"] = findings.summary->lane_kernels;
    document["regions"] = findings.summary->regions;
    document["constant_bytes"] = findings.summary->constant_bytes;
  }
  if (findings.plan) {
    document["plan"]["arena_bytes"] = findings.plan->arena_bytes;
    for (const Plan::Region& region : findings.plan->regions) {
      document["plan"]["regions"].push_back({{"axis", region.axis},
                                             {"extent", region.extent},
                                             {"bytes_per_index", region.bytes_per_index},
                                             {"shared_bytes", region.shared_bytes},
                                             {"slice_size", region.slice_size},
                                             {"slice_count", region.slice_count},
                                             {"window", region.window}});
    }
    for (const auto& [name, shape] : findings.plan->outputs) {
      document["plan"]["outputs"][name] =
          shape ? Json(std::vector<std::int64_t>(shape->begin(), shape->end())) : Json();
    }
  }
  return document;
}

void print_section(std::string_view title, std::vector<Row> rows) {
  if (!rows.empty()) {
    fmt::print("{}\n", title);
    print_table(std::move(rows), "  ");
    fmt::print("\n");
  }
}

std::vector<Row> value_rows(const std::vector<ValueInfo>& values) {
  std::vector<Row> rows;
  rows.reserve(values.size());
  for (const ValueInfo& value : values) {
    rows.push_back({value.name, describe(value)});
  }
  return rows;
}

std::vector<Row> metadata_rows(const std::map<std::string, std::string>& metadata) {
  // Some models keep a whole vocabulary here. The JSON has all of it.
  constexpr std::size_t longest_value = 72;

  std::vector<Row> rows;
  rows.reserve(metadata.size());
  for (const auto& [key, value] : metadata) {
    rows.push_back({key, fmt::format("{:.{}}{}", value, longest_value,
                                     value.size() > longest_value ? "..." : "")});
  }
  return rows;
}

std::string total(const Summary::Counts& counts) {
  std::size_t sum = 0;
  for (const auto& [name, count] : counts) {
    sum += count;
  }
  return std::to_string(sum);
}

std::vector<Row> operator_rows(const Summary& summary) {
  std::map<std::string, std::pair<std::size_t, std::size_t>> counts;
  for (const auto& [name, count] : summary.source_operators) {
    counts[name].first = count;
  }
  for (const auto& [name, count] : summary.rewritten_operators) {
    counts[name].second = count;
  }

  const auto cell = [](std::size_t count) { return count == 0 ? "-" : std::to_string(count); };
  std::vector<Row> rows = {{"", "in the file", "after rewrites"}};
  for (const auto& [name, pair] : counts) {
    rows.push_back({name, cell(pair.first), cell(pair.second)});
  }
  rows.push_back({"total", total(summary.source_operators), total(summary.rewritten_operators)});
  return rows;
}

std::vector<Row> unsupported_rows(const Summary::Counts& unsupported) {
  std::vector<Row> rows;
  for (const auto& [name, count] : unsupported) {
    rows.push_back({name, count_of(count, "node")});
  }
  return rows;
}

std::vector<Row> stand_in_rows(const Summary& summary) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> names;
  for (const MockedNode& node : summary.mocked) {
    names[{node.type, node.shaped_by}].push_back(node.name);
  }

  std::vector<Row> rows;
  rows.reserve(names.size());
  for (const auto& [kind, nodes] : names) {
    const std::string more = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    rows.push_back({kind.first, "shaped by " + kind.second, nodes.front() + more});
  }
  return rows;
}

std::vector<Row> fusion_rows(const Summary& summary) {
  std::vector<Row> rows;
  for (const auto& [fusion, count] : summary.fusions) {
    rows.push_back({fmt::format("{} x", count), fusion.operator_type,
                    fmt::format("from {}", fmt::join(fusion.source_types, ", "))});
  }
  return rows;
}

std::vector<Row> stream_rows(const Summary& summary) {
  std::vector<Row> rows;
  rows.reserve(summary.lane_kernels.size());
  for (const std::size_t count : summary.lane_kernels) {
    rows.push_back({fmt::format("stream {}", rows.size()), count_of(count, "kernel")});
  }
  return rows;
}

std::string describe_regions(const Findings& findings) {
  if (findings.summary->regions == 0) {
    return "none can run in slices";
  }
  return fmt::format("{} can run in slices{}", findings.summary->regions,
                     findings.plan ? "" : " (give --shape to see how)");
}

std::vector<Row> kernel_rows(const Summary& summary) {
  std::vector<Row> rows;
  for (const Summary::Stage& stage : summary.stages) {
    rows.push_back({stage.name + " stage", total(stage.kernels)});
    for (const auto& [name, count] : stage.kernels) {
      rows.push_back({"  " + name, "  " + std::to_string(count)});
    }
  }
  return rows;
}

std::vector<Row> slicing_rows(const Plan& plan) {
  std::vector<Row> rows;
  for (const Plan::Region& region : plan.regions) {
    rows.push_back(
        {fmt::format("axis {} of {}", region.axis, region.extent),
         fmt::format("{} x {}, {} in flight", region.slice_count, region.slice_size, region.window),
         fmt::format("{} each, {} shared", format_bytes(region.bytes_per_index),
                     format_bytes(region.shared_bytes))});
  }
  return rows;
}

void print_tables(const Findings& findings) {
  std::vector<Row> outputs = value_rows(findings.outputs);
  if (findings.plan) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const std::optional<Shape>& shape = findings.plan->outputs[index].shape;
      outputs[index].push_back(shape ? "-> " + headrace::to_string(*shape) : "-> depends on data");
    }
  }

  if (findings.summary) {
    print_mock_mark(*findings.summary);
  }
  print_section("Inputs", value_rows(findings.inputs));
  print_section("Outputs", std::move(outputs));
  print_section("Metadata", metadata_rows(findings.metadata));
  print_section("Unsupported", unsupported_rows(findings.unsupported));

  if (findings.summary) {
    print_section("Stand-ins", stand_in_rows(*findings.summary));
    print_section("Operators", operator_rows(*findings.summary));
    print_section("Fused", fusion_rows(*findings.summary));
    print_section("Kernels", kernel_rows(*findings.summary));
    print_section("Streams", stream_rows(*findings.summary));
    print_section("Memory", {{"constants", format_bytes(findings.summary->constant_bytes)},
                             {"arena", findings.plan ? format_bytes(findings.plan->arena_bytes)
                                                     : "(give --shape to see it)"}});
    print_section("Regions", {{describe_regions(findings)}});
  }
  if (findings.plan) {
    print_section("Slices", slicing_rows(*findings.plan));
  }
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
