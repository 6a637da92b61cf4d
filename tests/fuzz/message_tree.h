#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onnx/wire.h"

namespace headrace::fuzzing {

/// What a field of an ONNX file holds.
enum class Kind : std::uint8_t {
  other,
  packed_integers,
  model,
  opset,
  function,
  graph,
  node,
  attribute,
  tensor,
  value_info,
  type,
  tensor_type,
  container_type,
  shape,
  dimension,
};

/// A field and all within it, in a form that can be edited. Packed integers are fields of their
/// own.
struct Tree {
  std::uint32_t number = 0;
  Kind kind = Kind::other;
  onnx::WireType wire_type = onnx::WireType::length_delimited;

  /// The value is one of these three.
  std::uint64_t bits = 0;
  std::string text;
  std::vector<Tree> children;

  /// Throws `ModelError` if the bytes are no protobuf message.
  static Tree parse_model(std::string_view bytes);

  std::string serialize_children() const;

  template <class Field>
  bool is(Field field) const {
    return number == static_cast<std::uint32_t>(field);
  }

  /// The first such child, which is added if there is none.
  template <class Field>
  Tree& child(Field field, onnx::WireType type = onnx::WireType::length_delimited) {
    for (Tree& each : children) {
      if (each.is(field)) {
        return each;
      }
    }
    return add(field, type);
  }

  template <class Field>
  Tree& add(Field field, onnx::WireType type = onnx::WireType::length_delimited) {
    const auto wanted = static_cast<std::uint32_t>(field);
    return children.emplace_back(Tree{wanted, kind_of_child(wanted), type});
  }

  template <class Field>
  void remove(Field field) {
    std::erase_if(children, [&](const Tree& each) { return each.is(field); });
  }

  /// Calls `visit(parent, child)` for all below this.
  template <class Visitor>
  void walk(const Visitor& visit) {
    for (Tree& each : children) {
      visit(*this, each);
      each.walk(visit);
    }
  }

 private:
  Kind kind_of_child(std::uint32_t field) const;
  void parse_children(std::string_view bytes, int depth);
};

}  // namespace headrace::fuzzing
