#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "headrace/graph_builder.h"

// A model as its author wrote it: values linked by name, and nothing checked yet. The ONNX reader
// and `GraphBuilder` both produce this.

namespace headrace {

class MemoryBudget;
struct GraphSource;

/// In a file, and once its functions are expanded. Large decoders have some 20,000.
inline constexpr std::size_t max_nodes = 2'000'000;

/// Everything that walks a graph recurses into subgraphs. Protobuf's own reader stops at 100
/// messages, which is 33 graphs, so no file that other tools can read is deeper.
inline constexpr std::size_t max_graph_depth = 64;

/// The text attribute by which a node names its converter.
inline constexpr std::string_view converter_attribute = "headrace.converter";

/// The reader makes a Constant node of a large initializer of 2 or 4 bits. This attribute is its
/// type, and its value is the file's bytes, along a last axis that is so much shorter.
inline constexpr std::string_view packed_type_attribute = "headrace.packed_type";

struct NodeSource {
  std::string name;

  /// Empty for ONNX's default domain.
  std::string domain;
  std::string type;

  /// An empty name stands for an optional input or output that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

  Attributes attributes;

  /// Inside a function: the attributes that take the value of one of the function's, by its name.
  std::map<std::string, std::string> attribute_references;

  /// The attributes that are graphs, such as the branches of an If.
  std::vector<GraphSource> subgraphs;

  std::optional<std::size_t> stream{};

  /// Chooses among the model's functions that have this domain and type.
  std::string overload{};
};

struct GraphSource {
  /// For a subgraph, the name of the attribute that holds it.
  std::string name;

  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<std::pair<std::string, Tensor>> constants;
  std::vector<NodeSource> nodes;

  /// The constants that a call may override, as the inputs that they then are.
  std::vector<ValueInfo> defaults;

  /// What the file says of other values. Only stand-ins go by it.
  std::vector<ValueInfo> annotations;
};

/// Visits the nodes of subgraphs too.
template <class Visitor>
void for_each_node(const GraphSource& graph, const Visitor& visit) {
  for (const NodeSource& node : graph.nodes) {
    visit(node);
    for (const GraphSource& subgraph : node.subgraphs) {
      for_each_node(subgraph, visit);
    }
  }
}

/// An operator that the model defines itself.
struct FunctionSource {
  GraphSource body;
  Attributes default_attributes;

  /// Those that it declares without a default.
  std::vector<std::string> attribute_names{};
};

struct FunctionName {
  std::string domain;
  std::string type;
  std::string overload{};

  auto operator<=>(const FunctionName&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct ModelSource {
  GraphSource graph;

  std::map<FunctionName, FunctionSource> functions;

  /// The version of each domain.
  std::map<std::string, int> opsets;
  std::map<std::string, std::string> metadata;

  /// What the model needs that a source cannot hold, such as a complex tensor. These are
  /// reported together with the operators that are missing.
  std::vector<std::string> unsupported;

  /// What its tensors were charged to, if it was read with a limit.
  std::shared_ptr<MemoryBudget> budget{};

  int opset_of(const NodeSource& node) const {
    return opsets.contains(node.domain) ? opsets.at(node.domain) : 1;
  }
};

}  // namespace headrace
