#include "onnx/graph_reader.h"

#include <algorithm>
#include <bit>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/hash.h"
#include "base/memory_budget.h"
#include "onnx/schema.h"
#include "onnx/sparse_reader.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

/// What a refusal is about: "sequences" for "sequences are not supported".
std::string subject_of(std::string_view refusal) {
  return std::string(refusal.substr(
      0, std::min(refusal.find(" is not supported"), refusal.find(" are not supported"))));
}

Dimension read_dimension(std::string_view bytes) {
  if (const auto size = find_field(bytes, DimensionField::value)) {
    // Some exporters write -1 for a size that is not known.
    return size->integer() < 0 ? Dimension() : Dimension(size->integer());
  }

  std::string name = find_text(bytes, DimensionField::param);
  return name.empty() ? Dimension() : Dimension(std::move(name));
}

void read_tensor_type(std::string_view bytes, ValueInfo& info) {
  if (const auto shape = find_field(bytes, TensorTypeField::shape)) {
    info.shape.emplace();
    for (Message message(shape->bytes()); const auto field = message.next();) {
      if (field->number<ShapeField>() == ShapeField::dim) {
        info.shape->push_back(read_dimension(field->bytes()));
      }
    }
  }

  const auto type = find_field(bytes, TensorTypeField::elem_type);
  if (type && type->integer() != 0) {
    info.dtype = data_type_from_onnx(type->integer());
  }
}

void read_type(std::string_view bytes, ValueInfo& info) {
  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<TypeField>()) {
      case TypeField::tensor:
        read_tensor_type(field->bytes(), info);
        break;
      case TypeField::sequence:
      case TypeField::optional: {
        const bool is_sequence = field->number<TypeField>() == TypeField::sequence;
        if (info.is_sequence || (info.is_optional && !is_sequence)) {
          fail<UnsupportedError>("nested sequences and optional values are not supported");
        }

        (is_sequence ? info.is_sequence : info.is_optional) = true;
        if (const auto element = find_field(field->bytes(), ContainerTypeField::elem_type)) {
          read_type(element->bytes(), info);
        }
        break;
      }
      case TypeField::map:
        fail<UnsupportedError>("maps are not supported");
      case TypeField::sparse_tensor:
        fail<UnsupportedError>("sparse tensors are not supported");
      default:
        break;
    }
  }
}

/// An annotation is only a hint, so a type that Headrace lacks is no reason to refuse the model.
ValueInfo read_annotation(std::string_view bytes) {
  ValueInfo info{.name = find_text(bytes, ValueInfoField::name)};
  try {
    if (const auto type = find_field(bytes, ValueInfoField::type)) {
      read_type(type->bytes(), info);
    }
  } catch (const Error&) {
    return {.name = info.name};
  }
  return info;
}

/// Every member of an `AttributeProto`. The one that `type` selects may be absent from the file
/// when it is zero or empty.
struct AttributeMembers {
  AttributeType type{};
  float real = 0;
  std::int64_t integer = 0;
  std::string text;
  std::string_view tensor;
  std::string_view sparse_tensor;
  std::string_view graph;
  std::string_view value_type;
  std::vector<float> reals;
  std::vector<std::int64_t> integers;
  std::vector<std::string> texts;
};

AttributeMembers read_attribute_members(std::string_view bytes) {
  AttributeMembers members;

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<AttributeField>()) {
      case AttributeField::type:
        members.type = static_cast<AttributeType>(field->integer());
        break;
      case AttributeField::real:
        members.real = field->real();
        break;
      case AttributeField::integer:
        members.integer = field->integer();
        break;
      case AttributeField::text:
        members.text = field->text();
        break;
      case AttributeField::tensor:
        members.tensor = field->bytes();
        break;
      case AttributeField::sparse_tensor:
        members.sparse_tensor = field->bytes();
        break;
      case AttributeField::graph:
        members.graph = field->bytes();
        break;
      case AttributeField::value_type:
        members.value_type = field->bytes();
        break;
      case AttributeField::reals:
        field->for_each_number(WireType::fixed32, [&](std::uint64_t bits) {
          members.reals.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
        });
        break;
      case AttributeField::integers:
        field->for_each_number(WireType::varint, [&](std::uint64_t bits) {
          members.integers.push_back(static_cast<std::int64_t>(bits));
        });
        break;
      case AttributeField::texts:
        members.texts.push_back(field->text());
        break;
      default:
        break;
    }
  }
  return members;
}

Attribute select_member(AttributeMembers members, Storage& storage) {
  switch (members.type) {
    case AttributeType::real:
      return members.real;
    case AttributeType::integer:
      return members.integer;
    case AttributeType::text:
      return std::move(members.text);
    case AttributeType::tensor:
      return read_tensor_message(members.tensor, storage);
    case AttributeType::reals:
      return std::move(members.reals);
    case AttributeType::integers:
      return std::move(members.integers);
    case AttributeType::texts:
      return std::move(members.texts);
    case AttributeType::sparse_tensor:
      return read_sparse_tensor_message(members.sparse_tensor, storage);
    case AttributeType::sparse_tensors:
    case AttributeType::tensors:
    case AttributeType::graphs:
      fail<UnsupportedError>("attributes that list tensors or graphs are not supported");
    case AttributeType::type: {
      // Only Optional has one, and it needs no more of it than this.
      ValueInfo info;
      read_type(members.value_type, info);
      return std::vector<std::int64_t>{static_cast<std::int64_t>(info.dtype),
                                       info.is_sequence ? 1 : 0};
    }
    case AttributeType::types:
      fail<UnsupportedError>("attributes that list types are not supported");
    default:
      fail<ModelError>("{} is not an attribute type", static_cast<std::int64_t>(members.type));
  }
}

/// Reserves the graph's lists, since growing them would be a tenth of a large graph's load. Returns
/// the names of its inputs, which come after the initializers in a file.
FlatSet<std::string> survey_lists(std::string_view bytes, GraphSource& graph) {
  FlatSet<std::string> input_names;
  std::size_t nodes = 0;
  std::size_t constants = 0;

  for (Message message(bytes); const auto field = message.next();) {
    nodes += field->number<GraphField>() == GraphField::node ? 1 : 0;
    constants += field->number<GraphField>() == GraphField::initializer ? 1 : 0;
    if (field->number<GraphField>() == GraphField::input) {
      input_names.insert(find_text(field->bytes(), ValueInfoField::name));
    }
  }

  MemoryBudget::require_room(static_cast<std::int64_t>(nodes + constants), sizeof(NodeSource));
  graph.nodes.reserve(std::min(nodes, max_nodes));
  graph.constants.reserve(std::min(constants, max_nodes));
  return input_names;
}

/// The default of an input must have the input's type, and so cannot stay packed.
void add_initializer(GraphSource& graph, const std::string& name, std::string_view bytes,
                     bool is_default, Storage& storage) {
  DataType packed_type = DataType::undefined;
  const Tensor tensor = read_tensor_message(bytes, storage, is_default ? nullptr : &packed_type);

  if (packed_type == DataType::undefined) {
    graph.constants.emplace_back(name, tensor);
  } else {
    graph.nodes.push_back({.type = "Constant",
                           .outputs = {name},
                           .attributes = {{"value", tensor},
                                          {std::string(packed_type_attribute),
                                           static_cast<std::int64_t>(packed_type)}}});
  }
}

}  // namespace

std::string normalized_domain(std::string domain) {
  return domain == "ai.onnx" ? "" : std::move(domain);
}

template <class Read>
void GraphReader::read_at(std::string_view role, std::string_view name, const Read& read) {
  try {
    read();
  } catch (const UnsupportedError& error) {
    note(subject_of(error.what()), role, name);
  } catch (ModelError& error) {
    add_context(error, fmt::format("{} '{}'", role, name));
    throw;
  }
}

GraphSource GraphReader::read_graph(std::string_view bytes, std::size_t depth) {
  if (depth > max_graph_depth) {
    fail<UnsupportedError>("graphs nested more than {} deep are not supported", max_graph_depth);
  }

  GraphSource graph;
  FlatSet<std::string> initialized;
  const FlatSet<std::string> input_names = survey_lists(bytes, graph);

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<GraphField>()) {
      case GraphField::node:
        graph.nodes.push_back(read_node(field->bytes(), depth));
        break;
      case GraphField::name:
        graph.name = field->text();
        break;
      case GraphField::input:
        graph.inputs.push_back(read_value_info(field->bytes(), "input"));
        break;
      case GraphField::output:
        graph.outputs.push_back(read_value_info(field->bytes(), "output"));
        break;
      case GraphField::value_info:
        graph.annotations.push_back(read_annotation(field->bytes()));
        break;
      case GraphField::initializer: {
        const std::string name = find_text(field->bytes(), TensorField::name);
        initialized.insert(name);
        read_at("initializer", name, [&] {
          add_initializer(graph, name, field->bytes(), input_names.contains(name), storage_);
        });
        break;
      }
      case GraphField::sparse_initializer: {
        const auto values = find_field(field->bytes(), SparseTensorField::values);
        const std::string name = values ? find_text(values->bytes(), TensorField::name) : "";
        initialized.insert(name);
        read_at("initializer", name, [&] {
          graph.constants.emplace_back(name, read_sparse_tensor_message(field->bytes(), storage_));
        });
        break;
      }
      default:
        break;
    }
  }

  const auto is_default = [&](const ValueInfo& input) { return initialized.contains(input.name); };
  std::ranges::copy_if(graph.inputs, std::back_inserter(graph.defaults), is_default);
  std::erase_if(graph.inputs, is_default);
  return graph;
}

FunctionSource GraphReader::read_function(std::string_view bytes) {
  FunctionSource function;
  NodeSource defaults;

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<FunctionField>()) {
      case FunctionField::input:
        function.body.inputs.push_back({.name = field->text()});
        break;
      case FunctionField::output:
        function.body.outputs.push_back({.name = field->text()});
        break;
      case FunctionField::attribute:
        function.attribute_names.push_back(field->text());
        break;
      case FunctionField::node:
        function.body.nodes.push_back(read_node(field->bytes(), 0));
        break;
      case FunctionField::default_attribute:
        read_attribute(field->bytes(), find_text(field->bytes(), AttributeField::name), defaults,
                       0);
        break;
      default:
        break;
    }
  }

  function.default_attributes = std::move(defaults.attributes);
  return function;
}

NodeSource GraphReader::read_node(std::string_view bytes, std::size_t depth) {
  if (++node_count_ > max_nodes) {
    fail<UnsupportedError>("models of more than {} nodes are not supported", max_nodes);
  }
  MemoryBudget::require_room(static_cast<std::int64_t>(node_count_), sizeof(NodeSource));

  NodeSource node;
  std::vector<std::string_view> attributes;

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<NodeField>()) {
      case NodeField::input:
        node.inputs.push_back(field->text());
        break;
      case NodeField::output:
        node.outputs.push_back(field->text());
        break;
      case NodeField::name:
        node.name = field->text();
        break;
      case NodeField::op_type:
        node.type = field->text();
        break;
      case NodeField::domain:
        node.domain = normalized_domain(field->text());
        break;
      case NodeField::overload:
        node.overload = field->text();
        break;
      case NodeField::attribute:
        attributes.push_back(field->bytes());
        break;
      default:
        break;
    }
  }

  const std::string& label = node.name.empty() ? node.type : node.name;
  for (const std::string_view attribute : attributes) {
    const std::string name = find_text(attribute, AttributeField::name);
    read_at("node", label, [&] { read_attribute(attribute, name, node, depth); });
  }
  return node;
}

void GraphReader::read_attribute(std::string_view bytes, const std::string& name, NodeSource& node,
                                 std::size_t depth) {
  if (std::string parameter = find_text(bytes, AttributeField::reference); !parameter.empty()) {
    node.attribute_references[name] = std::move(parameter);
    return;
  }

  try {
    AttributeMembers members = read_attribute_members(bytes);
    if (members.type == AttributeType::graph) {
      node.subgraphs.push_back(read_graph(members.graph, depth + 1));
      node.subgraphs.back().name = name;
    } else if (!node.attributes.emplace(name, select_member(std::move(members), storage_)).second) {
      fail<ModelError>("it is given twice");
    }
  } catch (ModelError& error) {
    add_context(error, fmt::format("attribute '{}'", name));
    throw;
  }
}

ValueInfo GraphReader::read_value_info(std::string_view bytes, std::string_view role) {
  ValueInfo info{.name = find_text(bytes, ValueInfoField::name)};
  if (const auto type = find_field(bytes, ValueInfoField::type)) {
    read_at(role, info.name, [&] { read_type(type->bytes(), info); });
  }
  return info;
}

void GraphReader::note(const std::string& feature, std::string_view role, std::string_view name) {
  Uses& uses = unsupported_[feature];
  if (uses.count++ == 0) {
    uses.first_place = fmt::format("{} '{}'", role, name);
  }
}

std::vector<std::string> GraphReader::unsupported() const {
  std::vector<std::string> phrases;
  for (const auto& [feature, uses] : unsupported_) {
    const std::string others = uses.count > 1 ? fmt::format(" and {} more", uses.count - 1) : "";
    phrases.push_back(fmt::format("{} ({}{})", feature, uses.first_place, others));
  }
  return phrases;
}

}  // namespace headrace::onnx
