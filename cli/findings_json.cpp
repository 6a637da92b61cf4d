#include <nlohmann/json.hpp>

#include "findings.h"

namespace headrace::cli {
namespace {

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

Json to_json(const Shape& shape) {
  return std::vector<std::int64_t>(shape.begin(), shape.end());
}

Json to_json(const std::vector<Plan::Region::Operand>& operands) {
  Json list = Json::array();
  for (const Plan::Region::Operand& operand : operands) {
    list.push_back({{"shape", to_json(operand.shape)}, {"strides", to_json(operand.strides)}});
  }
  return list;
}

Json to_json(const Plan::Region& region) {
  Json groups = Json::array();
  for (const Plan::Region::Slices& slices : region.slices) {
    Json nodes = Json::array();
    for (const Plan::Region::Node& node : slices.nodes) {
      nodes.push_back({{"name", node.name},
                       {"inputs", to_json(node.inputs)},
                       {"outputs", to_json(node.outputs)}});
    }
    groups.push_back({{"origins", slices.origins}, {"nodes", nodes}});
  }

  return {{"kind", region.kind},
          {"is_inner", region.is_inner},
          {"nodes", region.nodes},
          {"axis", region.axis},
          {"extent", region.extent},
          {"bytes_per_index", region.bytes_per_index},
          {"shared_bytes", region.shared_bytes},
          {"slice_size", region.slice_size},
          {"slice_count", region.slice_count},
          {"window", region.window},
          {"slices", groups}};
}

Json to_json(const Plan& plan) {
  Json outputs = Json::object();
  for (const auto& [name, shape] : plan.outputs) {
    outputs[name] = shape ? to_json(*shape) : Json();
  }

  Json regions = Json::array();
  for (const Plan::Region& region : plan.regions) {
    regions.push_back(to_json(region));
  }
  return {{"arena_bytes", plan.arena_bytes}, {"outputs", outputs}, {"regions", regions}};
}

Json to_json(const Summary& summary) {
  Json fusions = Json::array();
  for (const auto& [fusion, count] : summary.fusions) {
    fusions.push_back(
        {{"operator", fusion.operator_type}, {"from", fusion.source_types}, {"count", count}});
  }

  Json stages = Json::array();
  for (const Summary::Stage& stage : summary.stages) {
    stages.push_back({{"name", stage.name},
                      {"kernels", stage.kernels},
                      {"kernels_in_slices", stage.kernels_in_slices}});
  }

  Json regions = Json::array();
  for (const Summary::Region& region : summary.regions) {
    regions.push_back({{"kind", region.kind}, {"nodes", region.nodes}});
  }

  return {{"operators",
           {{"file", summary.source_operators}, {"rewritten", summary.rewritten_operators}}},
          {"on_host", summary.host_operators},
          {"fusions", fusions},
          {"skipped", summary.skipped},
          {"not_skipped", summary.not_skipped},
          {"stages", stages},
          {"streams", summary.streams},
          {"kernels_per_stream", summary.lane_kernels},
          {"regions", regions},
          {"constant_bytes", summary.constant_bytes}};
}

}  // namespace

Json to_json(const Findings& findings) {
  Json document = {{"inputs", to_json(findings.inputs)},
                   {"outputs", to_json(findings.outputs)},
                   {"metadata", findings.metadata},
                   {"unsupported", findings.unsupported}};

  if (findings.refusal) {
    document["refusal"] = *findings.refusal;
  }
  if (findings.summary) {
    document.update(to_json(*findings.summary));
  }
  if (findings.plan) {
    document["plan"] = to_json(*findings.plan);
  }
  return document;
}

}  // namespace headrace::cli
