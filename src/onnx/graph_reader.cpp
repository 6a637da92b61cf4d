#include "onnx/graph_reader.h"

#include <algorithm>
#include <bit>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/hash.h"
#include "base/memory_budget.h"
#include "onnx/overrides.h"
#include "onnx/schema.h"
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
    for_each_field(shape->bytes(), ShapeField::dim,
                   [&](const Field& size) { info.shape->push_back(read_dimension(size.bytes())); });
  }

  if (const std::int64_t type = value_of(bytes, TensorTypeField::elem_type, &Field::integer)) {
    info.dtype = data_type_from_onnx(type);
  }
}

void read_map_type(std::string_view bytes, ValueInfo& info) {
  const auto values =
      find_field(value_of(bytes, MapTypeField::value_type, &Field::bytes), TypeField::tensor);
  info.key_type = data_type_from_onnx(value_of(bytes, MapTypeField::key_type, &Field::integer));
  if (!values || (info.key_type != DataType::int64 && info.key_type != DataType::string)) {
    fail<UnsupportedError>("maps other than from int64 or strings to scalars are not supported");
  }

  read_tensor_type(values->bytes(), info);
  info.shape.reset();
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
        read_type(value_of(field->bytes(), ContainerTypeField::elem_type, &Field::bytes), info);
        break;
      }
      case TypeField::map:
        read_map_type(field->bytes(), info);
        break;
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
    read_type(value_of(bytes, ValueInfoField::type, &Field::bytes), info);
  } catch (const Error&) {
    return {.name = info.name};
  }
  return info;
}

/// The member of an `AttributeProto` that its type selects, unless that is a graph.
Attribute read_member(std::string_view bytes, AttributeType type, Storage& storage) {
  const auto message = [&](AttributeField number) {
    return value_of(bytes, number, &Field::bytes);
  };

  switch (type) {
    case AttributeType::real:
      return value_of(bytes, AttributeField::real, &Field::real);
    case AttributeType::integer:
      return value_of(bytes, AttributeField::integer, &Field::integer);
    case AttributeType::text:
      return value_of(bytes, AttributeField::text, &Field::text);
    case AttributeType::tensor:
      return read_tensor_message(message(AttributeField::tensor), storage);
    case AttributeType::reals: {
      std::vector<float> reals;
      for_each_number(bytes, AttributeField::reals, WireType::fixed32,
                      [&](std::uint32_t bits) { reals.push_back(std::bit_cast<float>(bits)); });
      return reals;
    }
    case AttributeType::integers: {
      std::vector<std::int64_t> integers;
      for_each_number(bytes, AttributeField::integers, WireType::varint,
                      [&](std::int64_t integer) { integers.push_back(integer); });
      return integers;
    }
    case AttributeType::texts: {
      std::vector<std::string> texts;
      for_each_field(bytes, AttributeField::texts,
                     [&](const Field& field) { texts.push_back(field.text()); });
      return texts;
    }
    case AttributeType::sparse_tensor:
      return read_sparse_tensor_message(message(AttributeField::sparse_tensor), storage);
    case AttributeType::sparse_tensors:
    case AttributeType::tensors:
    case AttributeType::graphs:
      fail<UnsupportedError>("attributes that list tensors or graphs are not supported");
    case AttributeType::type: {
      // Only Optional has one, and it needs no more of it than this.
      ValueInfo info;
      read_type(message(AttributeField::value_type), info);
      return std::vector<std::int64_t>{static_cast<std::int64_t>(info.dtype),
                                       info.is_sequence ? 1 : 0};
    }
    case AttributeType::types:
      fail<UnsupportedError>("attributes that list types are not supported");
    default:
      fail<ModelError>("{} is not an attribute type", static_cast<std::int64_t>(type));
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
    Uses& uses = unsupported_[subject_of(error.what())];
    if (uses.count++ == 0) {
      uses.first_place = fmt::format("{} '{}'", role, name);
    }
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
          if (const Tensor given = given_initializer(field->bytes(), find_initializer_)) {
            graph.constants.emplace_back(name, given);
          } else {
            add_initializer(graph, name, field->bytes(), input_names.contains(name), storage_);
          }
        });
        break;
      }
      case GraphField::sparse_initializer: {
        const std::string name = find_text(
            value_of(field->bytes(), SparseTensorField::values, &Field::bytes), TensorField::name);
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
  for_each_field(bytes, FunctionField::input,
                 [&](const Field& name) { function.body.inputs.push_back({.name = name.text()}); });
  for_each_field(bytes, FunctionField::output, [&](const Field& name) {
    function.body.outputs.push_back({.name = name.text()});
  });
  for_each_field(bytes, FunctionField::attribute,
                 [&](const Field& name) { function.attribute_names.push_back(name.text()); });
  for_each_field(bytes, FunctionField::node, [&](const Field& node) {
    function.body.nodes.push_back(read_node(node.bytes(), 0));
  });

  NodeSource defaults;
  for_each_field(bytes, FunctionField::default_attribute, [&](const Field& attribute) {
    read_attribute(attribute.bytes(), find_text(attribute.bytes(), AttributeField::name), defaults,
                   0);
  });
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
    const auto type =
        static_cast<AttributeType>(value_of(bytes, AttributeField::type, &Field::integer));
    if (type == AttributeType::graph) {
      node.subgraphs.push_back(
          read_graph(value_of(bytes, AttributeField::graph, &Field::bytes), depth + 1));
      node.subgraphs.back().name = name;
    } else if (!node.attributes.emplace(name, read_member(bytes, type, storage_)).second) {
      fail<ModelError>("it is given twice");
    }
  } catch (ModelError& error) {
    add_context(error, fmt::format("attribute '{}'", name));
    throw;
  }
}

ValueInfo GraphReader::read_value_info(std::string_view bytes, std::string_view role) {
  ValueInfo info{.name = find_text(bytes, ValueInfoField::name)};
  read_at(role, info.name,
          [&] { read_type(value_of(bytes, ValueInfoField::type, &Field::bytes), info); });
  return info;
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
