#include "message_tree.h"

#include <array>
#include <protozero/varint.hpp>

#include "onnx/schema.h"

namespace headrace::fuzzing {
namespace {

using namespace onnx;

/// Deeper messages stay bytes.
constexpr int most_depth = 30;

struct Nesting {
  template <class Field>
  constexpr Nesting(Kind parent, Field field, Kind child)
      : parent(parent), field(static_cast<std::uint32_t>(field)), child(child) {}

  Kind parent;
  std::uint32_t field;
  Kind child;
};

constexpr auto nestings = std::to_array<Nesting>({
    {Kind::model, ModelField::graph, Kind::graph},
    {Kind::model, ModelField::opset_import, Kind::opset},
    {Kind::model, ModelField::functions, Kind::function},
    {Kind::function, FunctionField::node, Kind::node},
    {Kind::function, FunctionField::default_attribute, Kind::attribute},
    {Kind::graph, GraphField::node, Kind::node},
    {Kind::graph, GraphField::initializer, Kind::tensor},
    {Kind::graph, GraphField::input, Kind::value_info},
    {Kind::graph, GraphField::output, Kind::value_info},
    {Kind::graph, GraphField::value_info, Kind::value_info},
    {Kind::node, NodeField::attribute, Kind::attribute},
    {Kind::attribute, AttributeField::tensor, Kind::tensor},
    {Kind::attribute, AttributeField::graph, Kind::graph},
    {Kind::attribute, AttributeField::value_type, Kind::type},
    {Kind::attribute, AttributeField::integers, Kind::packed_integers},
    {Kind::tensor, TensorField::dims, Kind::packed_integers},
    {Kind::tensor, TensorField::int64_data, Kind::packed_integers},
    {Kind::value_info, ValueInfoField::type, Kind::type},
    {Kind::type, TypeField::tensor, Kind::tensor_type},
    {Kind::type, TypeField::sequence, Kind::container_type},
    {Kind::type, TypeField::optional, Kind::container_type},
    {Kind::container_type, ContainerTypeField::elem_type, Kind::type},
    {Kind::tensor_type, TensorTypeField::shape, Kind::shape},
    {Kind::shape, ShapeField::dim, Kind::dimension},
});

void append_varint(std::string& bytes, std::uint64_t value) {
  std::array<char, protozero::max_varint_length> buffer;
  bytes.append(buffer.data(), protozero::add_varint_to_buffer(buffer.data(), value));
}

}  // namespace

Kind Tree::kind_of_child(std::uint32_t field) const {
  for (const Nesting& nesting : nestings) {
    if (nesting.parent == kind && nesting.field == field) {
      return nesting.child;
    }
  }
  return Kind::other;
}

Tree Tree::parse_model(std::string_view bytes) {
  Tree model{.kind = Kind::model};
  model.parse_children(bytes, 0);
  return model;
}

void Tree::parse_children(std::string_view bytes, int depth) {
  while (!bytes.empty()) {
    std::string_view start = bytes;
    const auto type = static_cast<WireType>(take_number(start, WireType::varint) & 7);
    const Field field(bytes);
    const auto field_number = field.number<std::uint32_t>();
    const Kind inner = kind_of_child(field_number);

    if (type != WireType::length_delimited) {
      field.for_each_number(type,
                            [&](std::uint64_t value) { add(field_number, type).bits = value; });
    } else if (inner == Kind::packed_integers) {
      field.for_each_number(WireType::varint, [&](std::uint64_t value) {
        add(field_number, WireType::varint).bits = value;
      });
    } else if (inner == Kind::other || depth == most_depth) {
      add(field_number).text = field.text();
    } else {
      add(field_number).parse_children(field.bytes(), depth + 1);
    }
  }
}

std::string Tree::serialize_children() const {
  std::string bytes;

  for (const Tree& each : children) {
    append_varint(bytes, std::uint64_t{each.number} << 3 | static_cast<unsigned>(each.wire_type));

    if (each.wire_type == WireType::varint) {
      append_varint(bytes, each.bits);
    } else if (each.wire_type == WireType::length_delimited) {
      const std::string contents = each.text + each.serialize_children();
      append_varint(bytes, contents.size());
      bytes += contents;
    } else {
      bytes.append(reinterpret_cast<const char*>(&each.bits),
                   each.wire_type == WireType::fixed32 ? 4 : 8);
    }
  }
  return bytes;
}

}  // namespace headrace::fuzzing
