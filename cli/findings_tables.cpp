#include <fmt/ranges.h>

#include "findings.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

void print_section(std::string_view title, std::vector<TableRow> rows) {
  if (!rows.empty()) {
    fmt::print("{}\n", title);
    print_table(std::move(rows), "  ");
    fmt::print("\n");
  }
}

std::vector<TableRow> value_rows(const std::vector<ValueInfo>& values) {
  std::vector<TableRow> rows;
  rows.reserve(values.size());
  for (const ValueInfo& value : values) {
    rows.push_back({value.name, format_type(value)});
  }
  return rows;
}

std::vector<TableRow> metadata_rows(const std::map<std::string, std::string>& metadata) {
  // Some models keep a whole vocabulary here. The JSON has all of it.
  constexpr std::size_t longest_value = 72;

  std::vector<TableRow> rows;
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

/// A row for each name in either.
std::vector<TableRow> side_by_side(const Summary::Counts& left, const Summary::Counts& right,
                                   const std::string& indent = "") {
  std::map<std::string, TableRow> by_name;
  for (const auto& [column, counts] : {std::pair(1, &left), std::pair(2, &right)}) {
    for (const auto& [name, count] : *counts) {
      TableRow& row = by_name.try_emplace(name, TableRow{indent + name, "-", "-"}).first->second;
      row[column] = std::to_string(count);
    }
  }

  std::vector<TableRow> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, row] : by_name) {
    rows.push_back(row);
  }
  return rows;
}

std::vector<TableRow> operator_rows(const Summary& summary) {
  std::vector<TableRow> rows = side_by_side(summary.source_operators, summary.rewritten_operators);
  rows.insert(rows.begin(), {"", "in the file", "after rewrites"});
  rows.push_back({"total", total(summary.source_operators), total(summary.rewritten_operators)});
  return rows;
}

std::vector<TableRow> unsupported_rows(const Summary::Counts& unsupported) {
  std::vector<TableRow> rows;
  for (const auto& [name, count] : unsupported) {
    rows.push_back({name, count_of(count, "node")});
  }
  return rows;
}

std::vector<TableRow> stand_in_rows(const Summary& summary) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> names;
  for (const MockedNode& node : summary.mocked) {
    names[{node.type, node.shaped_by}].push_back(node.name);
  }

  std::vector<TableRow> rows;
  rows.reserve(names.size());
  for (const auto& [kind, nodes] : names) {
    const std::string more = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    rows.push_back({kind.first, "shaped by " + kind.second, nodes.front() + more});
  }
  return rows;
}

std::vector<TableRow> fusion_rows(const Summary& summary) {
  std::vector<TableRow> rows;
  rows.reserve(summary.fusions.size());
  for (const auto& [fusion, count] : summary.fusions) {
    rows.push_back({fmt::format("{} x", count), fusion.operator_type,
                    fmt::format("from {}", fmt::join(fusion.source_types, ", "))});
  }
  return rows;
}

std::vector<TableRow> host_rows(const Summary& summary) {
  std::vector<TableRow> rows;
  rows.reserve(summary.host_operators.size());
  for (const auto& [type, count] : summary.host_operators) {
    rows.push_back({type, count_of(count, "node")});
  }
  return rows;
}

std::vector<TableRow> sentence_rows(const std::vector<std::string>& sentences) {
  std::vector<TableRow> rows;
  rows.reserve(sentences.size());
  for (const std::string& sentence : sentences) {
    rows.push_back({sentence});
  }
  return rows;
}

std::vector<TableRow> stream_rows(const Summary& summary) {
  std::vector<TableRow> rows;
  rows.reserve(summary.lane_kernels.size());
  for (const std::size_t count : summary.lane_kernels) {
    rows.push_back({fmt::format("stream {}", rows.size()), count_of(count, "kernel")});
  }
  return rows;
}

std::vector<TableRow> kernel_rows(const Summary& summary) {
  std::vector<TableRow> rows = {{"", "on whole tensors", "in slices"}};
  for (const Summary::Stage& stage : summary.stages) {
    rows.push_back({stage.name + " stage", total(stage.kernels), total(stage.kernels_in_slices)});
    std::ranges::move(side_by_side(stage.kernels, stage.kernels_in_slices, "  "),
                      std::back_inserter(rows));
  }

  if (summary.regions.empty()) {
    rows.erase(rows.begin());
    for (TableRow& row : rows) {
      row.pop_back();
    }
  }
  return rows;
}

/// Such as "a, b, c" or "a, ..., z (26)". The JSON has all of them.
template <class Item>
std::string abridge(const std::vector<Item>& items) {
  constexpr std::size_t most_shown = 3;

  return items.size() <= most_shown
             ? fmt::format("{}", fmt::join(items, ", "))
             : fmt::format("{}, ..., {} ({})", items.front(), items.back(), items.size());
}

std::vector<TableRow> region_rows(const Plan& plan) {
  std::vector<TableRow> rows = {
      {"", "kind", "axis", "extent", "k", "b", "slices", "size", "window", "nodes"}};

  for (const Plan::Region& region : plan.regions) {
    rows.push_back({std::to_string(rows.size()), (region.is_inner ? "  " : "") + region.kind,
                    std::to_string(region.axis), std::to_string(region.extent),
                    format_bytes(region.bytes_per_index), format_bytes(region.shared_bytes),
                    std::to_string(region.slice_count), std::to_string(region.slice_size),
                    std::to_string(region.window), abridge(region.nodes)});
  }
  return plan.regions.empty() ? std::vector<TableRow>() : rows;
}

std::vector<TableRow> slice_rows(const Plan& plan) {
  std::vector<TableRow> rows = {
      {"region", "first node's result", "last node's result", "starting at"}};

  for (std::size_t index = 0; index < plan.regions.size(); ++index) {
    for (const Plan::Region::Slices& slices : plan.regions[index].slices) {
      rows.push_back(
          {std::to_string(index + 1), format_shape(slices.nodes.front().outputs.front().shape),
           format_shape(slices.nodes.back().outputs.front().shape), abridge(slices.origins)});
    }
  }
  return rows.size() == 1 ? std::vector<TableRow>() : rows;
}

/// Those that no plan has told of: all without one, and else those of nested programs.
std::vector<TableRow> unplanned_region_rows(const Summary& summary, const Plan& plan) {
  std::vector<TableRow> rows;
  for (const Summary::Region& region : summary.regions) {
    if (!std::ranges::contains(plan.regions, region.nodes, &Plan::Region::nodes)) {
      rows.push_back({region.kind, abridge(region.nodes)});
    }
  }
  return rows;
}

void print_regions(const Summary& summary, const std::optional<Plan>& plan) {
  if (summary.regions.empty()) {
    print_section("Regions", {{"none can run in slices"}});
  } else if (plan) {
    print_section("Regions (a slice's working set is k * size + b)", region_rows(*plan));
    print_section("Slices", slice_rows(*plan));
    print_section("Regions that are planned only in a call", unplanned_region_rows(summary, *plan));
  } else {
    print_section("Regions (give --shape to see their slices)", unplanned_region_rows(summary, {}));
  }
}

}  // namespace

void print_tables(const Findings& findings) {
  std::vector<TableRow> outputs = value_rows(findings.outputs);
  if (findings.plan) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const std::optional<Shape>& shape = findings.plan->outputs[index].shape;
      outputs[index].push_back(shape ? "-> " + format_shape(*shape) : "-> depends on data");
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
    print_section("Left on the CPU", host_rows(*findings.summary));
    print_section("Fused", fusion_rows(*findings.summary));
    print_section("Skipped", sentence_rows(findings.summary->skipped));
    print_section("Not skipped", sentence_rows(findings.summary->not_skipped));
    print_section("Kernels", kernel_rows(*findings.summary));
    print_section("Streams", stream_rows(*findings.summary));
    print_section("Memory", {{"constants", format_bytes(findings.summary->constant_bytes)},
                             {"arena", findings.plan ? format_bytes(findings.plan->arena_bytes)
                                                     : "(give --shape to see it)"}});
    print_regions(*findings.summary, findings.plan);
  }
}

}  // namespace headrace::cli
