#include "base/data_types.h"

#include "base/errors.h"

namespace headrace {
namespace {

enum class Kind { other, floating, signed_integer, unsigned_integer };

struct TypeFacts {
  std::string_view name;

  /// Zero for a type that Headrace knows by name only.
  std::size_t size = 0;
  Kind kind = Kind::other;
};

/// Indexed by ONNX's number for the type.
constexpr std::array<TypeFacts, 27> type_facts = {{
    {"undefined"},
    {"float32", 4, Kind::floating},
    {"uint8", 1, Kind::unsigned_integer},
    {"int8", 1, Kind::signed_integer},
    {"uint16", 2, Kind::unsigned_integer},
    {"int16", 2, Kind::signed_integer},
    {"int32", 4, Kind::signed_integer},
    {"int64", 8, Kind::signed_integer},
    {"string"},
    {"bool", 1},
    {"float16", 2, Kind::floating},
    {"float64", 8, Kind::floating},
    {"uint32", 4, Kind::unsigned_integer},
    {"uint64", 8, Kind::unsigned_integer},
    {"complex64"},
    {"complex128"},
    {"bfloat16", 2, Kind::floating},
    {"float8_e4m3fn"},
    {"float8_e4m3fnuz"},
    {"float8_e5m2"},
    {"float8_e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4_e2m1fn"},
    {"float8_e8m0fnu"},
    {"uint2"},
    {"int2"},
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

bool is_floating(DataType dtype) {
  return facts_of(dtype).kind == Kind::floating;
}

bool is_signed_integer(DataType dtype) {
  return facts_of(dtype).kind == Kind::signed_integer;
}

bool is_integer(DataType dtype) {
  return is_signed_integer(dtype) || facts_of(dtype).kind == Kind::unsigned_integer;
}

DataType data_type_from_onnx(std::int64_t number) {
  if (number <= 0 || number >= std::ssize(type_facts)) {
    fail<ModelError>("{} is not the number of an ONNX element type", number);
  }

  const auto dtype = static_cast<DataType>(number);
  if (size_of(dtype) == 0) {
    throw_no_native_type(dtype);
  }
  return dtype;
}

void throw_no_native_type(DataType dtype) {
  fail<UnsupportedError>("the element type {} is not supported", dtype);
}

}  // namespace headrace
