#include "base/data_types.h"

#include <cmath>

#include "base/errors.h"

namespace headrace {
namespace {

enum class Kind { other, floating, signed_integer, unsigned_integer, narrow_float, narrow_integer };

struct TypeFacts {
  std::string_view name;

  std::size_t size = 0;
  Kind kind = Kind::other;

  /// Only for a narrow type.
  std::size_t bits = 0;
  NumberRange range = {};
};

/// Indexed by ONNX's number for the type.
constexpr std::array<TypeFacts, 29> type_facts = {{
    {"undefined"},
    {"float32", 4, Kind::floating},
    {"uint8", 1, Kind::unsigned_integer},
    {"int8", 1, Kind::signed_integer},
    {"uint16", 2, Kind::unsigned_integer},
    {"int16", 2, Kind::signed_integer},
    {"int32", 4, Kind::signed_integer},
    {"int64", 8, Kind::signed_integer},
    {"string", sizeof(std::string_view)},
    {"bool", 1},
    {"float16", 2, Kind::floating},
    {"float64", 8, Kind::floating},
    {"uint32", 4, Kind::unsigned_integer},
    {"uint64", 8, Kind::unsigned_integer},
    {"complex64", 8},
    {"complex128", 16},
    {"bfloat16", 2, Kind::floating},
    {"float8_e4m3fn", 1, Kind::narrow_float, 8, {-448, 448}},
    {"float8_e4m3fnuz", 1, Kind::narrow_float, 8, {-240, 240}},
    {"float8_e5m2", 1, Kind::narrow_float, 8, {-57344, 57344}},
    {"float8_e5m2fnuz", 1, Kind::narrow_float, 8, {-57344, 57344}},
    {"uint4", 1, Kind::narrow_integer, 4, {0, 15}},
    {"int4", 1, Kind::narrow_integer, 4, {-8, 7}},
    {"float4_e2m1fn", 1, Kind::narrow_float, 4, {-6, 6}},
    {"float8_e8m0fnu", 1, Kind::narrow_float, 8, {0x1p-127, 0x1p127}},
    {"uint2", 1, Kind::narrow_integer, 2, {0, 3}},
    {"int2", 1, Kind::narrow_integer, 2, {-2, 1}},
    {"float6_e2m3fn", 1, Kind::narrow_float, 6, {-7.5, 7.5}},
    {"float6_e3m2fn", 1, Kind::narrow_float, 6, {-28, 28}},
}};

const TypeFacts& facts_of(DataType dtype) {
  const auto number = static_cast<std::size_t>(dtype);
  return type_facts[number < type_facts.size() ? number : 0];
}

}  // namespace

std::string_view name_of(DataType dtype) {
  return facts_of(dtype).name;
}

std::size_t size_of(DataType dtype) {
  return facts_of(dtype).size;
}

bool is_narrow(DataType dtype) {
  return is_narrow_float(dtype) || facts_of(dtype).kind == Kind::narrow_integer;
}

bool is_narrow_float(DataType dtype) {
  return facts_of(dtype).kind == Kind::narrow_float;
}

std::size_t bits_of(DataType dtype) {
  return is_narrow(dtype) ? facts_of(dtype).bits : size_of(dtype) * 8;
}

NumberRange range_of(DataType dtype) {
  if (is_narrow(dtype)) {
    return facts_of(dtype).range;
  }

  const double count = std::ldexp(1, static_cast<int>(bits_of(dtype)));
  const double lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

bool is_floating(DataType dtype) {
  return facts_of(dtype).kind == Kind::floating;
}

bool is_signed_integer(DataType dtype) {
  return facts_of(dtype).kind == Kind::signed_integer;
}

bool is_integer(DataType dtype) {
  return is_signed_integer(dtype) || facts_of(dtype).kind == Kind::unsigned_integer;
}

void refuse_complex(DataType dtype) {
  if (dtype == DataType::complex64 || dtype == DataType::complex128) {
    throw_no_native_type(dtype);
  }
}

DataType data_type_from_onnx(std::int64_t number) {
  if (number <= 0 || number >= std::ssize(type_facts)) {
    fail<ModelError>("{} is not the number of an ONNX element type", number);
  }

  const auto dtype = static_cast<DataType>(number);
  refuse_complex(dtype);
  return dtype;
}

void throw_no_native_type(DataType dtype) {
  fail<UnsupportedError>("the element type {} is not supported", dtype);
}

}  // namespace headrace
