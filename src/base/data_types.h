#pragma once

#include <array>
#include <cstdint>

#include "headrace/data_type.h"

namespace headrace {

/// All that a model may hold, but strings and the narrow ones.
inline constexpr std::array all_data_types = {
    DataType::boolean,  DataType::int8,    DataType::int16,   DataType::int32,  DataType::int64,
    DataType::uint8,    DataType::uint16,  DataType::uint32,  DataType::uint64, DataType::float16,
    DataType::bfloat16, DataType::float32, DataType::float64,
};

/// Types of up to a byte, which nothing computes on: they are only moved and cast. In memory each
/// element has a byte to itself and lies in its low bits, as in the `ml_dtypes` package.
inline constexpr std::array narrow_data_types = {
    DataType::float8_e4m3fn,  DataType::float8_e4m3fnuz,
    DataType::float8_e5m2,    DataType::float8_e5m2fnuz,
    DataType::float8_e8m0fnu, DataType::float4_e2m1fn,
    DataType::int4,           DataType::uint4,
    DataType::int2,           DataType::uint2,
    DataType::float6_e2m3fn,  DataType::float6_e3m2fn,
};

bool is_narrow(DataType dtype);
bool is_narrow_float(DataType dtype);

/// The bits that an element takes in a file.
std::size_t bits_of(DataType dtype);

struct NumberRange {
  double lowest = 0;
  double highest = 0;
};

/// The finite numbers of a narrow type, or of an integer type of up to 32 bits.
NumberRange range_of(DataType dtype);

/// These three are false for the narrow types.
bool is_floating(DataType dtype);
bool is_integer(DataType dtype);
bool is_signed_integer(DataType dtype);

constexpr bool is_half(DataType dtype) {
  return dtype == DataType::float16 || dtype == DataType::bfloat16;
}

/// Throws `UnsupportedError` for a type that a `Tensor` may have but a model may not.
void refuse_complex(DataType dtype);

/// The type with this number in ONNX. Throws `UnsupportedError` for one that Headrace lacks, and
/// `ModelError` for a number that names no type.
DataType data_type_from_onnx(std::int64_t number);

[[noreturn]] void throw_no_native_type(DataType dtype);

/// Calls `visitor(T())`, where `T` is the C++ type of `dtype`'s elements. Throws
/// `UnsupportedError` for the types that C++ has no arithmetic for.
template <class Visitor>
decltype(auto) visit_native_type(DataType dtype, Visitor&& visitor) {
  switch (dtype) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    case DataType::boolean:
      return visitor(bool());
    case DataType::int8:
      return visitor(std::int8_t());
    case DataType::int16:
      return visitor(std::int16_t());
    case DataType::int32:
      return visitor(std::int32_t());
    case DataType::int64:
      return visitor(std::int64_t());
    case DataType::uint8:
      return visitor(std::uint8_t());
    case DataType::uint16:
      return visitor(std::uint16_t());
    case DataType::uint32:
      return visitor(std::uint32_t());
    case DataType::uint64:
      return visitor(std::uint64_t());
    case DataType::float32:
      return visitor(float());
    case DataType::float64:
      return visitor(double());
    // NOLINTEND(bugprone-branch-clone)
    default:
      throw_no_native_type(dtype);
  }
}

}  // namespace headrace
