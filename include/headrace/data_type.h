#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace headrace {

/// The type of a tensor's elements. The numbers are those of ONNX's `TensorProto.DataType`.
/// The complex types are for `as_strided`: no model may hold them.
///
/// An element of type `string` is a `std::string_view` of UTF-8.
enum class DataType : std::uint8_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  complex128 = 15,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
};

/// NumPy's name for the type, such as "float32" or "bool".
std::string_view name_of(DataType dtype);

/// Bytes per element. An element of under 8 bits has a byte to itself, and lies in its low bits.
std::size_t size_of(DataType dtype);

namespace detail {

/// `std::complex<Part>`, without the cost of its header.
template <class T, class Part>
concept ComplexOf = sizeof(T) == 2 * sizeof(Part) && requires(const T& number) {
  { number.imag() } -> std::same_as<Part>;
};

}  // namespace detail

/// The `DataType` that holds the C++ type `T`.
template <class T>
inline constexpr DataType data_type_of = DataType::undefined;

// clang-format off
template <> inline constexpr DataType data_type_of<bool> = DataType::boolean;
template <> inline constexpr DataType data_type_of<float> = DataType::float32;
template <> inline constexpr DataType data_type_of<double> = DataType::float64;
template <> inline constexpr DataType data_type_of<std::int8_t> = DataType::int8;
template <> inline constexpr DataType data_type_of<std::int16_t> = DataType::int16;
template <> inline constexpr DataType data_type_of<std::int32_t> = DataType::int32;
template <> inline constexpr DataType data_type_of<std::int64_t> = DataType::int64;
template <> inline constexpr DataType data_type_of<std::uint8_t> = DataType::uint8;
template <> inline constexpr DataType data_type_of<std::uint16_t> = DataType::uint16;
template <> inline constexpr DataType data_type_of<std::uint32_t> = DataType::uint32;
template <> inline constexpr DataType data_type_of<std::uint64_t> = DataType::uint64;
template <> inline constexpr DataType data_type_of<std::string_view> = DataType::string;
template <detail::ComplexOf<float> T> inline constexpr DataType data_type_of<T> = DataType::complex64;
template <detail::ComplexOf<double> T> inline constexpr DataType data_type_of<T> = DataType::complex128;
// clang-format on

}  // namespace headrace
