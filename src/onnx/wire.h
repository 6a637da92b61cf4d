#pragma once

#include <cstdint>
#include <optional>
#include <protozero/types.hpp>
#include <string>
#include <string_view>

#include "headrace/error.h"

// Protobuf's wire format. protozero's own reader wraps lengths at 32 bits and asserts on a wrong
// wire type, so this takes only its varints, and throws `ModelError` for anything out of place.

namespace headrace::onnx {

using WireType = protozero::pbf_wire_type;

/// A field runs past the end of the bytes that hold it.
class TruncatedError : public ModelError {
 public:
  using ModelError::ModelError;
};

/// Takes a varint or a fixed-size number off the front of `bytes`.
std::uint64_t take_number(std::string_view& bytes, WireType type);

/// One occurrence of a field. It points into the bytes of its message.
class Field {
 public:
  /// Takes a field off the front of `bytes`.
  explicit Field(std::string_view& bytes);

  /// The field's number, as a member of the enumeration that lists the message's fields.
  template <class Fields>
  Fields number() const {
    return static_cast<Fields>(number_);
  }

  std::int64_t integer() const;
  float real() const;

  bool has_bytes() const { return type_ == WireType::length_delimited; }

  /// A string, a blob or a nested message.
  std::string_view bytes() const;

  std::string text() const { return std::string(bytes()); }

  /// Calls `visitor(bits)` for each number of a repeated field, which may be packed or not.
  template <class Visitor>
  void for_each_number(WireType element_type, Visitor&& visitor) const {
    if (type_ == element_type) {
      visitor(bits_);
      return;
    }
    for (std::string_view rest = bytes(); !rest.empty();) {
      visitor(take_number(rest, element_type));
    }
  }

 private:
  void expect(WireType type) const;

  std::uint32_t number_ = 0;
  WireType type_ = WireType::unknown;
  std::uint64_t bits_ = 0;
  std::string_view bytes_;
};

/// A cursor over the fields of a message.
class Message {
 public:
  explicit Message(std::string_view bytes) : rest_(bytes) {}

  std::optional<Field> next() { return rest_.empty() ? std::nullopt : std::optional(Field(rest_)); }

 private:
  std::string_view rest_;
};

/// The first occurrence of one field of a message.
template <class Fields>
std::optional<Field> find_field(std::string_view bytes, Fields number) {
  for (Message message(bytes); const auto field = message.next();) {
    if (field->number<Fields>() == number) {
      return field;
    }
  }
  return std::nullopt;
}

/// Calls `visit(field)` for each occurrence of one field of a message.
template <class Fields, class Visitor>
void for_each_field(std::string_view bytes, Fields number, const Visitor& visit) {
  for (Message message(bytes); const auto field = message.next();) {
    if (field->number<Fields>() == number) {
      visit(*field);
    }
  }
}

/// Calls `visit(bits)` for each number of a repeated field.
template <class Fields, class Visitor>
void for_each_number(std::string_view bytes, Fields number, WireType type, const Visitor& visit) {
  for_each_field(bytes, number, [&](const Field& field) { field.for_each_number(type, visit); });
}

/// What `read` makes of a field's last occurrence. Writers may leave out one that is zero or empty.
template <class Fields, class T>
T value_of(std::string_view bytes, Fields number, T (Field::*read)() const) {
  T value{};
  for_each_field(bytes, number, [&](const Field& field) { value = (field.*read)(); });
  return value;
}

/// The text of one field of a message; empty if the field is absent.
template <class Fields>
std::string find_text(std::string_view bytes, Fields number) {
  const std::optional<Field> field = find_field(bytes, number);
  return field ? field->text() : "";
}

}  // namespace headrace::onnx
